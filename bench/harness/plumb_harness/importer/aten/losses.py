"""The losses that Plumb has ops for."""

from typing import Any

import torch

from ..graph import Calls, Operand, Value
from .table import as_type, lowers

# In the order of ATen's numbers for them.
REDUCTIONS = ("none", "mean", "sum")


def _reduced(g: Calls, losses: Value, reduction: int) -> Value:
    return g.call(REDUCTIONS[reduction], losses, [], False) if reduction else losses


def _class_axis(scores: Operand) -> int:
    return min(1, len(scores.shape) - 1)


@lowers("cross_entropy_loss")
def cross_entropy(
    g: Calls, logits: Operand, target: Operand, weight: Any, reduction: int, ignored: int, smoothing: float
) -> Value:
    if not target.dtype.is_floating_point:
        return g.cross_entropy(logits, target, [weight, ignored, REDUCTIONS[reduction], float(smoothing)])
    axis = _class_axis(logits)
    if smoothing:
        target = g.add(g.mul(target, 1 - smoothing), smoothing / logits.shape[axis])
    if weight is not None:
        target = g.mul(target, g.reshape(weight, [-1] + [1] * (len(logits.shape) - axis - 1)))
    return _reduced(g, g.neg(g.sum(g.mul(g.log_softmax(logits, axis), target), [axis], False)), reduction)


@lowers("nll_loss_nd", "nll_loss", "nll_loss2d")
def nll_loss(g: Calls, scores: Operand, labels: Operand, weight: Any, reduction: int, ignored: int) -> Value:
    axis = _class_axis(scores)
    if (
        isinstance(scores, Value)
        and scores.op == "log_softmax"
        and scores.args[1] % len(scores.shape) == axis
    ):
        return g.cross_entropy(scores.args[0], labels, [weight, ignored, REDUCTIONS[reduction], 0.0])
    counts = g.ne(labels, ignored)
    places = g.where(counts, labels, 0)
    losses = g.neg(g.squeeze(g.gather(scores, axis, g.unsqueeze(places, axis)), axis))
    factors = g.as_float(counts)
    if weight is not None:
        factors = g.mul(factors, g.squeeze(g.embedding(places, g.unsqueeze(weight, 1)), -1))
        losses = g.mul(losses, factors)
    losses = g.where(counts, losses, 0.0)
    if REDUCTIONS[reduction] == "mean":
        return g.div(g.sum(losses, [], False), g.sum(factors, [], False))
    return _reduced(g, losses, reduction)


@lowers("plumb.ctc_loss")
def ctc_loss(
    g: Calls, log_probs: Operand, targets: Operand, frames: Operand, labels: Operand, *options: Any
) -> Value:
    # PyTorch reads no label past a row's length, so any number may pad it.
    is_label = g.lt(g.arange(targets.shape[1], torch.int64), g.unsqueeze(labels, 1))
    targets = g.where(is_label, targets, g.constant([], torch.int64, float(options[0])))
    return g.ctc_loss(log_probs, targets, frames, labels, list(options))


def _distance(g: Calls, op: str, of_each: str, x: Operand, target: Operand, reduction: int) -> Value:
    x, target = (as_type(g, tensor, g.out.dtype) for tensor in (x, target))
    if REDUCTIONS[reduction] == "mean" and x.shape == target.shape:
        return g.call(op, x, target)
    return _reduced(g, g.call(of_each, g.sub(x, target)), reduction)


@lowers("mse_loss")
def mse(g: Calls, x: Operand, target: Operand, reduction: int) -> Value:
    return _distance(g, "mse", "square", x, target, reduction)


@lowers("l1_loss")
def l1(g: Calls, x: Operand, target: Operand, reduction: int) -> Value:
    return _distance(g, "l1_loss", "abs", x, target, reduction)


@lowers("binary_cross_entropy_with_logits")
def binary_cross_entropy(
    g: Calls, x: Operand, target: Operand, weight: Any, positive_weight: Any, reduction: int
) -> Value:
    if REDUCTIONS[reduction] == "mean" and weight is None and positive_weight is None:
        return g.binary_cross_entropy_with_logits(x, target)
    positives = target if positive_weight is None else g.mul(target, positive_weight)
    losses = g.add(g.mul(positives, g.softplus(g.neg(x))), g.mul(g.add(g.neg(target), 1.0), g.softplus(x)))
    return _reduced(g, losses if weight is None else g.mul(losses, weight), reduction)
