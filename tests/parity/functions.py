"""A row for each function of the API. models/src/graph/functions.cpp and calls/ have the calls."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from parity import masks
from parity import samples as own
from parity import signatures as to
from parity.samples import SHAPES, ids, mask, s, t

INTEGERS = (torch.float32, torch.int64)
ANY_TYPE = (*INTEGERS, torch.bool)


@dataclass
class Row:
    # In plumb-calls. What follows a space only tells rows apart.
    name: str
    # Names in PyTorch's OpInfo database, without "nn.functional.", and how many of their samples must be run.
    infos: str
    least: int
    # Plumb offers all of these.
    samples: Callable[[], Iterable[Any]] = tuple
    # Takes PyTorch's arguments, and gives Plumb's.
    signature: Callable[..., Any] = lambda *args: args
    dtypes: tuple[torch.dtype, ...] = (torch.float32,)
    # PyTorch's function, where an OpInfo's will not do.
    function: Callable[..., Any] | None = None
    # The type whose tolerance the reference is held to.
    finest: torch.dtype = torch.float64


def unlisted(name, function, samples, signature=Row.signature):
    """For a function that has no OpInfo."""
    return Row(name, "", 0, samples, signature, function=function)


def each_shape(*args):
    return lambda: (s(t(*shape), *args) for shape in SHAPES)


def dropout(x, rate, generator):
    key = masks.random_at(int(generator[0]), int(generator[2]))
    generator[2] += 1
    return x * masks.kept(key, tuple(x.shape), rate) / (1 - rate)


def cached_attention(q, k, v, past):
    seen = torch.arange(k.shape[2]) <= past[:, None, None, None] + torch.arange(q.shape[2])[:, None]
    return F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)


def recurrent(kind, x, weights, lengths, reverse, state):
    """The output and the final state of one direction of a layer that has two."""
    rows, steps, features = x.shape
    layer = kind(features, weights[1].shape[1], batch_first=True, bidirectional=True)
    parameters = dict(zip(dict(layer.named_parameters()), weights * 2, strict=True))
    packed = pack_padded_sequence(x, [steps] * rows if lengths is None else lengths, True, False)
    initial = [part.expand(2, -1, -1) for part in state]
    initial = tuple(initial) if len(initial) == 2 else next(iter(initial), None)
    output, final = torch.func.functional_call(layer, parameters, (packed, initial))
    output = pad_packed_sequence(output, True, total_length=steps)[0].chunk(2, -1)[reverse]
    final = [part[int(reverse)] for part in to.listed(final)]
    return output, *final[: max(1, len(state))]


def recurrent_rows(name, kind, gates, states):
    cell = name.lower()

    def from_state(x, weights, lengths, reverse, state):
        return cell, x, [*state, None][:2], weights, lengths, reverse

    function = partial(recurrent, kind)
    samples = partial(own.sequences, gates)
    yield unlisted(f"recurrent {name}", function, partial(samples, 0), lambda *args: (cell, *args[:-1]))
    yield unlisted(f"recurrent_from {name}", function, partial(samples, states), from_state)


def plain_recurrent(nonlinearity, x, weights, initial, reverse):
    kind = partial(torch.nn.RNN, nonlinearity=nonlinearity)
    return recurrent(kind, x, weights, None, reverse, [] if initial is None else [initial])


def clamp(x, min_val=-1, max_val=1):
    return x.clamp(min_val, max_val)


def one_hot(labels, num_classes):
    return F.one_hot(labels, num_classes).float()


def rms_norm(x, shape, weight=None, eps=to.FLOAT32_EPS):
    return F.rms_norm(x, shape, weight, eps)


def assign(state, x):
    state.copy_(x.detach())


def index_copy(state, axis, index, x):
    state.index_copy_(axis, index, x.detach())


def alike(names, *rest, **options):
    return (Row(name, name, *rest, **options) for name in names.split())


PADS = "pad.constant pad.reflect pad.replicate pad.replicate_negative pad.circular"
RESIZINGS = "interpolate.nearest interpolate.bilinear"
ATTENTION = "scaled_dot_product_attention"

ROWS = [
    Row("add", "add", 12, own.arithmetic, dtypes=INTEGERS, function=operator.add),
    # PyTorch does not subtract a mask.
    Row("sub", "sub", 12, own.arithmetic, dtypes=INTEGERS, function=lambda a, b: a - 1 * b),
    Row("mul", "mul", 12, own.arithmetic, dtypes=INTEGERS, function=operator.mul),
    Row("div", "true_divide", 12, own.arithmetic, dtypes=INTEGERS, function=operator.truediv),
    *alike("floor_divide", 12, own.with_numbers, dtypes=INTEGERS, function=torch.no_grad(torch.floor_divide)),
    Row("remainder", "remainder", 12, own.with_numbers, dtypes=INTEGERS),
    Row("pow", "pow", 12, own.powers, dtypes=INTEGERS),
    *alike("gt lt ge le eq ne", 18, own.comparisons, dtypes=ANY_TYPE),
    *alike("maximum minimum", 12, own.comparisons_of_tensors, dtypes=INTEGERS),
    *alike("logical_and logical_or", 18, own.binary, dtypes=ANY_TYPE),
    Row("logical_not", "logical_not", 4, own.unary, dtypes=ANY_TYPE),
    *alike("neg abs floor square relu", 2, own.with_integers, dtypes=INTEGERS),
    *alike("exp sin cos erf tanh sigmoid", 2, own.unary, dtypes=INTEGERS),
    *alike("log log1p sqrt rsqrt reciprocal", 2, own.of_positives, dtypes=INTEGERS),
    *alike("silu hardswish", 2, own.unary),
    # In float64 too, PyTorch's gradient has 1 / 6 in float32.
    Row("hardsigmoid", "hardsigmoid", 2, own.unary, finest=torch.float32),
    # PyTorch's is x from 20 on. Every sample of its OpInfo sets `beta`.
    Row("softplus", "softplus", 0, own.unary, finest=torch.float32),
    Row("leaky_relu", "leaky_relu", 6, partial(own.unary, 0.2), to.leaky_relu),
    Row("clipped_relu", "relu6", 2, own.unary, lambda x: (x, 6.0)),
    Row("gelu", "gelu", 3, own.unary, partial(to.gelu, "none")),
    Row("gelu_tanh", "gelu", 3, partial(own.unary, approximate="tanh"), partial(to.gelu, "tanh")),
    # The samples of clamp's own OpInfo have tensors as bounds.
    Row("clamp", "hardtanh", 3, own.clampings, to.clamp, function=clamp),
    Row("where", "where", 12, own.choices, lambda a, chosen, b: (chosen, a, b), ANY_TYPE),
    Row("masked_fill", "masked_fill", 8, own.fillings, to.masked_fill, INTEGERS),
    Row("tril", "tril", 9, own.triangles, lambda x: (x,), ANY_TYPE),
    unlisted("cast", torch.Tensor.to, own.casts, to.typed),
    unlisted("as_float", torch.Tensor.float, lambda: [s(ids(2**24, 2, 5, 3, 7)), s(mask(37))]),
    unlisted("arange", torch.arange, own.ranges, to.typed),
    Row("one_hot", "one_hot", 2, lambda: [s(ids(37, 2, 5, 3), 37)], to.one_hot, (torch.int64,), one_hot),
    # Along axes.
    *alike("softmax log_softmax", 4, own.along_an_axis, to.along),
    Row("cumsum", "cumsum", 3, own.running_sums, to.along, ANY_TYPE),
    Row("sum", "sum", 27, own.sums, to.over_axes, INTEGERS),
    *alike("mean logsumexp", 9, own.along_axes, to.over_axes),
    *alike("amax amin", 27, own.with_ties, to.over_axes, INTEGERS),
    *alike("any all", 40, own.with_ties, to.over_axes, ANY_TYPE),
    *alike("argmax argmin", 10, own.with_ties, to.over_one_axis, INTEGERS),
    Row("max", "max.reduction_with_dim", 3, own.with_ties, to.over_one_axis, INTEGERS),
    Row("min", "min.reduction_with_dim", 3, own.with_ties, to.over_one_axis, INTEGERS),
    Row("var", "var", 10, own.along_axes, to.variance),
    Row("stddev", "std", 10, own.along_axes, to.variance),
    Row("topk", "topk", 5, own.rankings, to.top),
    Row("sum_to", "sum_to_size", 12, lambda: [s(t(2, 5, 3, 7), (5, 1, 7))], to.sized),
    # Moving and picking values.
    Row("constant", "full_like", 3, each_shape(-inf), to.filled, INTEGERS),
    Row("broadcast_to", "broadcast_to", 15, lambda: [s(t(5, 1, 7), (2, 5, 3, 7))], dtypes=ANY_TYPE),
    Row("reshape", "reshape", 15, own.reshapings, dtypes=ANY_TYPE),
    unlisted("flatten", lambda x: x.flatten(1), lambda: [s(t(*shape)) for shape in SHAPES[1:]]),
    Row("unsqueeze", "unsqueeze", 6, lambda: [s(t(2, 5, 3), 1), s(t(2, 5, 3, 7), -1)]),
    Row("squeeze", "squeeze", 2, lambda: [s(t(2, 1, 3, 7), 1), s(t(2, 5, 1, 3, 7), 2)], to.squeezed),
    Row("permute", "permute", 9, own.permutations, dtypes=ANY_TYPE),
    Row("transpose", "transpose", 5, each_shape(0, -1), to.along),
    Row("concat", "cat", 12, own.joinings, lambda parts, dim=0: (parts, dim), ANY_TYPE),
    Row("stack", "stack", 12, own.stackings, dtypes=ANY_TYPE),
    Row("slice", "slice", 4, own.slicings, to.sliced, ANY_TYPE),
    Row("select", "select", 12, each_shape(-1, -2), dtypes=ANY_TYPE),
    Row("split", "split", 2, each_shape(4, -1), to.split),
    Row("split_with_sizes", "split_with_sizes", 2, lambda: [s(t(2, 5, 3, 7), (1, 4), 1)], to.split),
    Row("unbind", "unbind", 4, each_shape(0), lambda x, dim=0: (x, dim)),
    unlisted("detach", lambda x: x * x.detach(), each_shape()),
    unlisted("assign", assign, lambda: [s(torch.zeros(shape), t(*shape)) for shape in SHAPES]),
    Row("embedding", "embedding", 2, own.embeddings, lambda weight, index: (to.ranked(index, 1, 2), weight)),
    Row("gather", "gather", 4, own.gatherings, to.along, ANY_TYPE),
    Row("scatter_add", "scatter_add", 9, own.scatterings, to.along, INTEGERS),
    Row("index_select", "index_select", 4, own.selections, to.along, ANY_TYPE),
    Row("index_copy", "index_copy", 2, own.overwritings, to.index_copy, function=index_copy),
    Row("pad", PADS, 45, own.paddings, to.padded),
    Row("roll", "roll", 15, each_shape(-39, -1), to.rolled, ANY_TYPE),
    Row("flip", "flip", 11, each_shape([-1]), lambda x, dims: (x, to.listed(dims)), ANY_TYPE),
    # Layers.
    Row("matmul", "matmul mm bmm", 5, own.products, to.matmul),
    Row("linear", "linear", 10, own.projections, to.linear),
    Row("conv1d", "conv1d", 2, own.convolutions_1d, to.conv1d),
    Row("conv2d", "conv2d", 9, own.convolutions, to.conv2d),
    Row("conv_transpose2d", "conv_transpose2d", 4, own.transposed_convolutions, to.conv_transpose2d),
    Row("max_pool2d", "max_pool2d", 24, own.pools, to.max_pool2d),
    Row("avg_pool2d", "avg_pool2d", 2, own.average_pools, to.avg_pool2d),
    unlisted("global_avg_pool", lambda x: x.mean((2, 3)), lambda: [s(t(2, 17, 3, 7)), s(t(1, 1, 1, 1))]),
    *alike("adaptive_avg_pool2d adaptive_max_pool2d", 4, own.adaptive_pools, to.adaptive_pool),
    # Every device works out positions in float32, as PyTorch does for images of that type.
    Row("interpolate", RESIZINGS, 18, own.resizings, to.interpolate, finest=torch.float32),
    Row("batch_norm", "batch_norm", 4, own.batch_norms, to.batch_norm),
    Row("layer_norm", "layer_norm", 3, partial(own.norms_of_rows, 2), to.layer_norm),
    Row("rms_norm", "rms_norm", 3, partial(own.norms_of_rows, 1), to.rms_norm, function=rms_norm),
    Row("group_norm", "group_norm", 12, own.group_norms, to.group_norm),
    Row("local_response_norm", "local_response_norm", 4, own.local_responses, to.local_response_norm),
    unlisted("dropout", dropout, lambda: [s(t(*shape), 0.25, torch.tensor([7, 0, 2])) for shape in SHAPES]),
    Row(ATTENTION, ATTENTION, 9, own.attentions, to.attention),
    unlisted("cached_attention", cached_attention, own.cached_attentions),
    *recurrent_rows("LSTM", torch.nn.LSTM, gates=4, states=2),
    *recurrent_rows("GRU", torch.nn.GRU, gates=3, states=1),
    unlisted("plain_recurrent", plain_recurrent, own.plain_sequences),
    # Losses.
    Row("ctc_loss", "ctc_loss", 4, own.transcripts, to.ctc_loss),
    Row("cross_entropy", "cross_entropy", 8, own.classifications, to.cross_entropy),
    Row("mse", "mse_loss", 3, own.regressions, to.mean_loss),
    *alike("l1_loss binary_cross_entropy_with_logits", 3, own.regressions, to.mean_loss),
]
