"""Products, norms, embeddings, attention and recurrent layers."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..graph import Calls, Operand, Size, Value
from .table import is_tensor, lowers, need, reshaped, unrepeated


@lowers("linear")
def linear(g: Calls, x: Operand, weight: Operand, bias: Operand | None) -> Value:
    if len(weight.shape) == 2 and len(x.shape) > 1 and (bias is None or bias.shape == weight.shape[:1]):
        return g.linear(x, weight, bias)
    product = g.linear(g.reshape(x, [-1, x.shape[-1]]), g.reshape(weight, [-1, x.shape[-1]]), None)
    product = reshaped(g, product, g.out.shape)
    return product if bias is None else g.add(product, bias)


@lowers("matmul", "mm.default", "bmm.default", "mv", "dot")
def matmul(g: Calls, a: Operand, b: Operand) -> Value:
    need(g.out.dtype.is_floating_point, "integers")
    if len(a.shape) > 1 and len(b.shape) > 1:
        return g.matmul(a, b)
    left = a if len(a.shape) > 1 else g.unsqueeze(a, 0)
    return reshaped(g, g.matmul(left, b if len(b.shape) > 1 else g.unsqueeze(b, 1)), g.out.shape)


@lowers("addmm.default", "baddbmm.default")
def addmm(g: Calls, term: Operand, a: Operand, b: Operand, beta: float, alpha: float) -> Value:
    if (beta, alpha) == (1, 1) and len(b.shape) == 2 and term.shape == b.shape[1:]:
        return g.linear(a, g.transpose(b, 0, 1), term)
    product = g.matmul(a, b) if alpha == 1 else g.mul(g.matmul(a, b), float(alpha))
    return product if beta == 0 else g.add(product, term if beta == 1 else g.mul(term, float(beta)))


@lowers("embedding")
def embedding(
    g: Calls, weight: Operand, ids: Operand, padding: int, by_frequency: bool, sparse: bool
) -> Value:
    need(not by_frequency, "scale_grad_by_freq")
    if padding < 0:
        return g.embedding(ids, weight)
    # The padding's gradient is stopped in the table or in the rows taken from it, whichever is smaller.
    entries = weight.shape[0]
    if isinstance(entries, int) and entries < math.prod(size for size in ids.shape if isinstance(size, int)):
        is_padding = torch.arange(entries)[:, None] == padding
        return g.embedding(ids, g.where(is_padding, g.detach(weight), weight))
    rows = g.embedding(ids, weight)
    return g.where(g.unsqueeze(g.eq(ids, padding), -1), g.detach(rows), rows)


def _batch_norm(g: Calls, x: Operand, tensors: Sequence[Any], options: list[Any]) -> Value:
    weight, bias, mean, variance = tensors
    channels = x.shape[1]
    affine = [
        torch.ones(channels) if weight is None else weight,
        torch.zeros(channels) if bias is None else bias,
    ]
    if len(x.shape) in (2, 4):
        return g.batch_norm(x, *affine, mean, variance, options)
    images = g.reshape(x, [*x.shape[:2], 1, -1])
    return reshaped(g, g.batch_norm(images, *affine, mean, variance, options), x.shape)


@lowers("_native_batch_norm_legit_functional")
def batch_norm_in_training(g: Calls, x: Operand, *args: Any) -> list[Any]:
    *tensors, training, momentum, eps = args
    statistics = tensors[2:]
    need(
        all(isinstance(tensor, Value) and tensor.op == "buffer" for tensor in statistics),
        "statistics that are not in the state_dict",
    )
    # Plumb's op updates them in place.
    return [_batch_norm(g, x, tensors, [training, float(momentum), float(eps)]), None, None, *statistics]


@lowers("_native_batch_norm_legit_no_training")
def batch_norm_in_evaluation(g: Calls, x: Operand, *args: Any) -> Value:
    *tensors, momentum, eps = args
    return _batch_norm(g, x, tensors, [False, float(momentum), float(eps)])


def _over_last_axes(
    g: Calls, op: str, x: Operand, shape: Sequence[Size], affine: list[Any], eps: float
) -> Value:
    # Plumb takes the number of axes from the weight.
    if len(shape) > 1 and all(tensor is None for tensor in affine):
        affine[0] = torch.ones(()).expand(shape)
    return g.call(op, x, *affine, float(eps))


@lowers("layer_norm", "native_layer_norm")
def layer_norm(
    g: Calls, x: Operand, shape: Sequence[Size], weight: Any, bias: Any, eps: float, *_cudnn: bool
) -> Value:
    return _over_last_axes(g, "layer_norm", x, shape, [weight, bias], eps)


@lowers("rms_norm")
def rms_norm(g: Calls, x: Operand, shape: Sequence[Size], weight: Any, eps: float | None) -> Value:
    return _over_last_axes(g, "rms_norm", x, shape, [weight], torch.finfo().eps if eps is None else eps)


@lowers("group_norm")
def group_norm(g: Calls, x: Operand, groups: int, weight: Any, bias: Any, eps: float, _cudnn: bool) -> Value:
    return g.group_norm(x, groups, weight, bias, float(eps))


@lowers("plumb.local_response_norm")
def local_response_norm(g: Calls, x: Operand, size: int, *options: float) -> Value:
    return g.local_response_norm(x, size, list(map(float, options)))


def _is_causal(mask: object, queries: Size, keys: Size) -> bool:
    if not isinstance(mask, torch.Tensor) or mask.shape[-2:] != (queries, keys):
        return False
    seen = torch.ones(queries, keys, dtype=torch.bool).tril()
    return bool((mask == (seen if mask.dtype == torch.bool else seen.float().log())).all())


@lowers("scaled_dot_product_attention")
def attention(
    g: Calls,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Any,
    rate: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Value:
    is_bias = is_tensor(mask) and mask.dtype.is_floating_point
    mask = unrepeated(mask)
    # The kernels then pass over half of the scores.
    if _is_causal(mask, query.shape[-2], key.shape[-2]):
        mask, is_causal = None, True
    options = [None if is_bias else mask, is_causal, mask if is_bias else None, scale, float(rate)]
    return g.scaled_dot_product_attention(query, key, value, options)


def _start(g: Calls, state: Operand, place: int) -> Value | None:
    source = unrepeated(state)
    return None if isinstance(source, torch.Tensor) and not source.any() else g.select(state, 0, place)


def _one_direction(
    g: Calls, cell: str, x: Operand, start: list[Any], weights: list[Operand], reverse: bool
) -> list[Value]:
    """The sequence, and each part of the last state."""
    if cell in ("tanh", "relu"):
        return g.call_for(2, "plain_recurrent", cell, x, weights, start[0], reverse)
    return g.call_for(1 + len(start), "recurrent_from", cell, x, [*start, None][:2], weights, None, reverse)


@lowers("plumb.recurrent")
def recurrent(
    g: Calls, cell: str, x: Operand, states: list[Any], weights: Sequence[Operand], *options: Any
) -> list[Value]:
    has_biases, layers, rate, training, bidirectional, batch_first = options
    directions, count = 1 + bidirectional, 2 + 2 * has_biases
    need(len(weights) == layers * directions * count, "proj_size")
    zeros = torch.zeros(weights[0].shape[0])
    sequence = x if batch_first else g.transpose(x, 0, 1)
    finals = []
    for layer in range(layers):
        if layer > 0 and training and rate > 0:
            sequence = g.dropout(sequence, float(rate))
        outputs = []
        for direction in range(directions):
            place = layer * directions + direction
            own = [*weights[place * count :][:count], zeros, zeros][:4]
            start = [_start(g, state, place) for state in states]
            output, *final = _one_direction(g, cell, sequence, start, own, direction == 1)
            outputs.append(output)
            finals.append(final)
        sequence = g.concat(outputs, -1) if bidirectional else outputs[0]
    stacked = [g.stack(list(parts), 0) for parts in zip(*finals, strict=True)]
    return [sequence if batch_first else g.transpose(sequence, 0, 1), *stacked]  # type: ignore[list-item]
