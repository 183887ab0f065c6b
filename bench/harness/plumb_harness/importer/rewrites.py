"""ATen calls written with others, where PyTorch has no such decomposition or its gradient is another."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from .aten.losses import REDUCTIONS

aten = torch.ops.aten
Rewrite = TypeVar("Rewrite", bound=Callable[..., Any])
# One that gives NotImplemented leaves the call as it is.
REWRITES: dict[Any, Callable[..., Any]] = {}

# PyTorch's own detach does not survive its decompositions.
torch.library.define("plumb::detach", "(Tensor x) -> Tensor")
torch.library.impl("plumb::detach", "default", func=torch.clone)
torch.library.register_fake("plumb::detach", torch.empty_like)
detach = torch.ops.plumb.detach.default


def rewrites(*ops: Any) -> Callable[[Rewrite], Rewrite]:
    def add(rewrite: Rewrite) -> Rewrite:
        REWRITES.update(dict.fromkeys(ops, rewrite))
        return rewrite

    return add


def _round(x: Tensor) -> Tensor:
    """Halves go to the even neighbour."""
    up = (x + 0.5).floor()
    return torch.where(up - x == 0.5, up - up % 2, up)


@rewrites(aten.elu.default)
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    # The exponential that is not chosen must stay finite, or its gradient would be NaN.
    below = torch.where(x > 0, 0.0, x) * input_scale
    return torch.where(x > 0, x * scale, below.expm1() * (alpha * scale))


def _power(x: Tensor, exponent: float) -> Tensor:
    """Its gradient at 0 is 0, where a root's is infinite."""
    return torch.where(x == 0, 0.0, torch.where(x == 0, 1.0, x) ** exponent)


@rewrites(aten.linalg_vector_norm.default)
def _norm(x: Tensor, order: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(x.abs(), dim or (), keepdim)
    if order in (0, 1):
        return (x.abs() if order else (x != 0).to(x.dtype)).sum(dim, keepdim)
    return _power((x.square() if order == 2 else _power(x.abs(), order)).sum(dim, keepdim), 1 / order)


REWRITES.update(
    {
        aten.expm1.default: lambda x: (x / 2).tanh() * (x.exp() + 1),
        aten.exp2.default: lambda x: (x * math.log(2)).exp(),
        aten.log2.default: lambda x: x.log() / math.log(2),
        aten.log10.default: lambda x: x.log() / math.log(10),
        aten.tan.default: lambda x: x.sin() / x.cos(),
        aten.sinh.default: lambda x: (x.exp() - (-x).exp()) / 2,
        aten.cosh.default: lambda x: (x.exp() + (-x).exp()) / 2,
        aten.ceil.default: lambda x: -(-x).floor(),
        aten.trunc.default: lambda x: torch.where(x < 0, x.ceil(), x.floor()),
        aten.round.default: _round,
        aten.sign.default: lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
        aten.isnan.default: lambda x: x != x,
        aten.isinf.default: lambda x: x.abs() == math.inf,
        aten.log_sigmoid.default: lambda x: -functional.softplus(-x),
        aten.celu.default: lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
        aten.cdist.default: lambda a, b, p=2, mode=None: _norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1),
        aten.fmod.Scalar: lambda a, b: a - torch.div(a, b, rounding_mode="trunc") * b,
        aten.fmod.Tensor: lambda a, b: a - torch.div(a, b, rounding_mode="trunc") * b,
        aten.var_mean.correction: lambda x, dim=None, correction=None, keepdim=False: (
            aten.var.correction(x, dim, correction=correction, keepdim=keepdim),
            x.mean(dim, keepdim),
        ),
    }
)


@rewrites(aten.binary_cross_entropy.default)
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    fixed = detach(x)
    losses = (target - 1) * (-fixed).log1p().clamp(min=-100) - target * fixed.log().clamp(min=-100)
    # PyTorch's gradient, which is finite where a sigmoid has reached 0 or 1.
    losses = losses + (x - fixed) * detach((x - target) / ((1 - x) * x).clamp(min=1e-12))
    losses = losses if weight is None else losses * weight
    return getattr(losses, REDUCTIONS[reduction])() if reduction else losses


@rewrites(aten._native_batch_norm_legit.no_stats)
def _batch_norm_without_statistics(
    x: Tensor, weight: Any, bias: Any, _training: bool, _momentum: float, eps: float
) -> Any:
    """Over each channel, as a layer norm. Instance norm and weight standardisation come this way."""
    lines = x.transpose(0, 1).flatten(1)
    y = functional.layer_norm(lines, lines.shape[1:], eps=eps)
    y = y if weight is None else y * weight[:, None]
    y = y if bias is None else y + bias[:, None]
    y = y.view(x.shape[1], x.shape[0], *x.shape[2:]).transpose(0, 1).contiguous()
    return y, lines.mean(1), (lines.var(1, correction=0) + eps).rsqrt()


@rewrites(aten.repeat.default)
def _repeat(x: Tensor, times: Sequence[int]) -> Tensor:
    """An axis at a time, to stay within Plumb's rank."""
    x = x.reshape(*[1] * (len(times) - x.dim()), *x.shape)
    for axis, count in enumerate(times):
        if not isinstance(count, int) or count != 1:
            shape = x.shape
            x = x.unsqueeze(axis).expand(*shape[:axis], count, *shape[axis:]).flatten(axis, axis + 1)
    return x.clone(memory_format=torch.contiguous_format)


@rewrites(aten.slice_scatter.default)
def _slice_scatter(
    x: Tensor, new: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    size, count = x.shape[dim], new.shape[dim]
    if not isinstance(size, int):
        return new.clone() if start in (None, 0) and count == size else NotImplemented
    begin = slice(start, end, step).indices(size)[0]
    if step == 1:
        return torch.cat(
            [x.narrow(dim, 0, begin), new, x.narrow(dim, begin + count, size - begin - count)], dim
        )
    places = torch.arange(size) - begin
    is_new = (places >= 0) & (places % step == 0) & (places < count * step)
    return torch.cat([x, new], dim).index_select(
        dim, torch.where(is_new, size + places // step, places + begin)
    )


@rewrites(aten.select_scatter.default)
def _select_scatter(x: Tensor, new: Tensor, dim: int, index: int) -> Tensor:
    return _slice_scatter(x, new.unsqueeze(dim), dim, index)


@rewrites(aten.unfold.default)
def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    dim %= x.dim()
    places = torch.arange(0, x.shape[dim] - size + 1, step)[:, None] + torch.arange(size)
    return x.index_select(dim, places.flatten()).unflatten(dim, places.shape).movedim(dim + 1, -1)


class _Indexing:
    """NumPy's indexing with tensors, as one index into the indexed axes joined together."""

    def __init__(self, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        self.axes = list(given)
        # Where the indexed axes lie in the result.
        self.axis = self.axes[0] if self.axes[-1] - self.axes[0] < len(given) else 0
        self.places = list(range(self.axis, self.axis + len(given)))
        self.moved = x.movedim(self.axes, self.places)
        self.joined = self.moved.flatten(self.places[0], self.places[-1])
        parts = [
            (torch.where(index < 0, index + x.shape[axis], index), x.shape[axis])
            for axis, index in given.items()
        ]
        self.index = parts[0][0].long()
        for part, size in parts[1:]:
            self.index = self.index * size + part
        self.shape = (*self.joined.shape[: self.axis], *self.index.shape, *self.joined.shape[self.axis + 1 :])


def _has_mask(indices: Sequence[Tensor | None]) -> bool:
    return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices)


@rewrites(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    if _has_mask(indices):
        return NotImplemented
    picked = _Indexing(x, indices)
    return picked.joined.index_select(picked.axis, picked.index.flatten()).reshape(picked.shape)


def index_each_row(x: Tensor, indices: Sequence[Tensor], rank: int) -> Tensor:
    """`x[rows, *indices]`, where `rows` is arange(len(x)) with that rank."""
    picked = _Indexing(x, [None, *indices])
    rows, rest = x.shape[0], x.shape[1 + len(indices) :]
    index = picked.index.reshape(*[1] * (rank - picked.index.dim()), *picked.index.shape)
    places = index.expand(rows, *index.shape[1:]).reshape(rows, -1, *[1] * len(rest))
    return picked.joined.gather(1, places.expand(rows, -1, *rest)).reshape(rows, *index.shape[1:], *rest)


@rewrites(aten.scatter.src, aten.scatter.value)
def _scatter(x: Tensor, dim: int, index: Tensor, new: Any) -> Tensor:
    zeros = torch.zeros(x.shape)
    hits = zeros.scatter_add(dim, index, torch.ones(index.shape))
    if isinstance(new, Tensor):
        # PyTorch leaves open which of several values for one place counts. This takes their mean.
        kind = x.dtype if x.is_floating_point() else torch.int64
        sums = zeros.to(kind).scatter_add(dim, index, new.to(kind))
        new = sums / hits.clamp(min=1) if x.is_floating_point() else sums // hits.clamp(min=1).long()
    return torch.where(hits > 0, new, x).to(x.dtype)


@rewrites(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(x: Tensor, indices: Sequence[Tensor | None], new: Tensor, accumulate: bool = False) -> Any:
    if _has_mask(indices):
        *whole, mask = indices
        if (
            mask is None
            or any(index is not None for index in whole)
            or new.dim() > x.dim() - len(whole) - mask.dim()
        ):
            return NotImplemented
        mask = mask.bool().view(*mask.shape, *[1] * (x.dim() - len(whole) - mask.dim()))
        return torch.where(mask, x + new if accumulate else new, x)
    put = _Indexing(x, indices)
    shape = (*put.joined.shape[: put.axis], put.index.numel(), *put.joined.shape[put.axis + 1 :])
    index = put.index.reshape(-1, *[1] * (len(shape) - put.axis - 1)).expand(shape)
    values = torch.broadcast_tensors(new, torch.zeros(put.shape))[0].reshape(shape)
    joined = (put.joined.scatter_add if accumulate else put.joined.scatter)(put.axis, index, values)
    return joined.reshape(put.moved.shape).movedim(put.places, put.axes)
