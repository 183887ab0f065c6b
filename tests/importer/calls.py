"""Models that call ATen in many ways. Each case has a weight of its own, which names a failure."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

SHAPE = (4, 6, 6)
PLACES = torch.tensor([3, -1, 0, 3])


def ids_of(x, count):
    """Whole numbers that depend on the input, and not on rounding."""
    return (x[:, 0, 0] > 0).long().cumsum(1) % count


def written(x, write):
    x = x.clone()
    write(x)
    return x


def without_gradient(x):
    with torch.no_grad():
        return x.sin()


def spelled_gelu(x, cubic=0.044715):
    return 0.5 * x * (1.0 + torch.tanh((2 / torch.pi) ** 0.5 * (x + cubic * torch.pow(x, 3.0))))


def spelled_rms_norm(x, axis=-1, other=None):
    return x * torch.rsqrt((x if other is None else other).pow(2).mean(axis, keepdim=True) + 1e-3)


ELEMENTWISE = {
    "spelled_gelu": lambda x: spelled_gelu(x) + spelled_gelu(x, cubic=0.05).square(),
    "spelled_rms_norm": lambda x: x.mean((0, 1, 2)) * spelled_rms_norm(x) + spelled_rms_norm(x.sin()),
    "not_quite_rms_norms": lambda x: (
        spelled_rms_norm(x, axis=2) + spelled_rms_norm(x, other=x.detach()) + x[0, 0] * spelled_rms_norm(x)
    ),
    "exponentials": lambda x: x.exp() + x.expm1() + x.exp2() + x.sinh() + x.cosh() + 2**x,
    "logarithms": lambda x: (lambda y: y.log() + y.log2() + y.log10() + y.log1p())(x.abs() + 1),
    "powers": lambda x: (
        x**3 + x**2 + (lambda y: y**0.5 + y**-0.5 + y**-1 + y**1.7 + y.rsqrt() + y**x)(x.abs() + 1)
    ),
    "circles": lambda x: x.sin() * x.cos() + (x / 9).tan() + x.erf(),
    "rounding": lambda x: x * (x.floor() + 2 * x.ceil() + 3 * x.trunc() + 5 * x.round() + 7 * x.sign()),
    "halves": lambda x: x + (ids_of(x, 6) - 2.5).round()[:, None, None],
    "remainders": lambda x: (
        x % 0.7 + x.fmod(0.7) + torch.div(x, 0.3, rounding_mode="trunc") + x.detach() // 0.3
    ),
    "scaled": lambda x: (
        torch.add(x, x.sin(), alpha=2) + torch.sub(x, 3, alpha=2) + (1 - x) + 2 / (x.abs() + 1)
    ),
    "lerp": lambda x: x.lerp(x.cos(), 0.3) + torch.addcmul(x, x, x.sin(), value=2),
    "relus": lambda x: (
        F.relu(x) + F.relu6(4 * x) + F.leaky_relu(x, 0.3) + F.hardtanh(x) + F.threshold(x, 0.2, 3)
    ),
    "smooth": lambda x: (
        F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x) + F.mish(x) + F.logsigmoid(x) + F.softsign(x)
    ),
    "hard": lambda x: F.hardswish(3 * x) + F.hardsigmoid(3 * x) + F.softshrink(x),
    "elus": lambda x: F.elu(60 * x, 0.5) + F.selu(x) + F.celu(90 * x, 2),
    "tiny_expm1": lambda x: (1e-8 * x).expm1() * 1e8,
    "bytes": lambda x: x * (ids_of(x, 6) * 100).to(torch.uint8)[:, None, None] / 100,
    "more_draws": lambda x: (
        x * torch.bernoulli(x.sigmoid()) + torch.normal(x, 2.0) + F.alpha_dropout(x, 0.2, True)
    ),
    "whole_draws": lambda x: (
        x * torch.randint(np.int64(7), size=(x.size(0), 1, 1, 1))
        + x.sin() * torch.randint_like(x, -4, 9)
        + x.tanh() * torch.randint_like(x, torch.tensor(6))
        + x.cos()[torch.randperm(x.size(0))][:, torch.randperm(4)]
        + x[torch.randint(0, x.size(0), (x.size(0),))]
    ),
    "multinomials": lambda x: (
        x * torch.multinomial(x[:, 0, 0].softmax(1), 4)[..., None, None]
        + x.sin() * x[:, 1, 0].exp().multinomial(4, replacement=True)[..., None, None]
    ),
    "softplus": lambda x: F.softplus(x) + F.softplus(x, 2, 1),
    "prelu": lambda x: F.prelu(x, x.mean((0, 2, 3))),
    "glu": lambda x: F.glu(x, 1),
    "clamps": lambda x: x.clamp(-0.5, 1) + x.clamp(min=0.1) + x.clamp_max(0.2) + torch.max(x, x.cos()),
    "on_the_bounds": lambda x: (lambda y: y.clamp(0, 1) + F.relu6(y) + F.hardtanh(y, -1, 0))(x - x.detach()),
    "on_the_ceiling": lambda x: F.relu6(x - x.detach() + 6) + x,
    "relu6_of_integers": lambda x: x * F.embedding(F.relu6((5 * x).long()), x.reshape(-1, 1))[..., 0],
    "masks": lambda x: torch.where((x > 0) & ~(x >= 1) | (x < -1) ^ (x <= -2), x, 0.5).masked_fill(
        x > 0.8, -2
    ),
    "mask_arithmetic": lambda x: (
        x * ((x > 0) * (x < 1)) + x * ((x > 1) + (x > 0)) + (x > 0).float() + (x != x).int()
    ),
    "integers": lambda x: x * ((ids_of(x, 6) * 3 - 7) // 2 % 4 + (ids_of(x, 6) > 1.5))[:, None, None],
    "not_finite": lambda x: x.masked_fill(x > 1, torch.inf).masked_fill(x < -1, torch.nan).nan_to_num(1, 2),
    "detached": lambda x: x * x.detach() + x * x.data + x * without_gradient(x),
    "by_the_rows": lambda x: x / x.size(0) + x * (1.0 / x.size(0)) + x * x.size(0) ** 0.5,
    "draws": lambda x: (
        x * torch.rand_like(x)
        + torch.randn(x.shape)
        + x * torch.empty_like(x).bernoulli_(0.3)
        + F.dropout2d(x)
    ),
}

SHAPES = {
    "views": lambda x: (
        x.permute(0, 2, 3, 1).reshape(x.size(0), -1, 8).transpose(1, 2).unflatten(1, (2, 4)).mT
    ),
    "slices": lambda x: x[:, 1:, -4:-1, 1::2] + x[:, :3, 0, None, -99:3] + x.narrow(1, 1, 3)[..., :3, :3],
    "joins": lambda x: torch.stack([torch.cat(x.chunk(2, 2)[::-1], 2), torch.cat([x, torch.empty(0)], 1)], 2),
    "splits": lambda x: sum(x.unbind(1)) * x.split([1, 3], 1)[0][:, 0] + x.split(3, 1)[1][:, 0],
    "rolls": lambda x: x.roll((1, -2), (2, 3)) + x.flip(1, 3) + x.rot90(1, (2, 3)),
    "pads": lambda x: sum(
        F.pad(x, (1, 2, 2, 0), mode) for mode in ("reflect", "replicate", "circular", "constant")
    ),
    "repeats": lambda x: (
        x.repeat(1, 2, 1, 2) + x.repeat_interleave(2, 1).tile(2) + x[:1].repeat(x.size(0), 2, 1, 2)
    ),
    "triangles": lambda x: x.tril() + 2 * x.triu(1),
    "shuffles": lambda x: F.pixel_shuffle(F.pixel_unshuffle(x, 3) * 2, 2),
    "windows": lambda x: x.unfold(2, 3, 2),
    "patches": lambda x: F.fold(F.unfold(x, 3, padding=1, stride=2).sin(), (6, 6), 3, padding=1, stride=2),
    "indices": lambda x: (
        x[:, PLACES]
        + x[:, PLACES, :, PLACES].transpose(0, 1)[..., None]
        + x[:, :, PLACES, PLACES][..., :1, None]
    ),
    "own_rows": lambda x: x[torch.arange(x.size(0)), ids_of(x, 4)[:, -1]],
    "gathers": lambda x: x[:, 1].gather(2, ids_of(x, 6)[:, None]) * F.one_hot(ids_of(x, 6), 6),
    "writes": lambda x: written(
        x, lambda y: (y[:, 1:3].mul_(2), y[:, 0].copy_(x[:, 3]), y[..., ::2].fill_(1))
    ),
    "masked_writes": lambda x: written(x, lambda y: y.__setitem__(x > 0, 2.0)),
    "indexed_writes": lambda x: written(
        x, lambda y: y.__setitem__((slice(None), PLACES[1:3]), x[:, :2].sin())
    ),
    "scatters": lambda x: (
        x[:, 0, 0].scatter_add(1, ids_of(x, 6), x[:, 1, 1]).scatter(1, ids_of(x, 6)[:, :2], 3.0)
    ),
    "index_add": lambda x: x.index_add(1, PLACES % 4, x.sin()),
}

REDUCTIONS = {
    "sums": lambda x: (
        x.sum((1, 3), keepdim=True) + x.mean(1, True) + x.mean((2, 3), True) + x.sum() / x.numel()
    ),
    "extremes": lambda x: x.max(1).values + x.min(1).values * x.argmax(1) + x.amax(1) + x.argmin(1) + x.max(),
    "spreads": lambda x: (
        x.var(1) + x.std(1, correction=0) + torch.var_mean(x, 1)[0] + torch.std_mean(x, 1)[0]
    ),
    "masks": lambda x: x.sum(1) * (x > 1).any(1) + (x > -1).all(1) + (x > 0).sum(1),
    "softmax": lambda x: x.softmax(1) + x.log_softmax(-1) + x.logsumexp(2, True) + x.cumsum(2),
    "orders": lambda x: x.topk(2).values + x.sort(descending=True).values[..., :2] * x.argsort()[..., :2],
    "norms": lambda x: (
        x.norm(dim=1) + x.norm(1, 1) + x.norm(3, 1) + x.norm(torch.inf, 1) + F.normalize(x)[:, 0]
    ),
    "norm_of_zero": lambda x: (x * (x[:, :1] > 0)).norm(dim=1),
    "roots_of_zero": lambda x: x.relu().norm(0.5, 1),
    "distances_between": lambda x: torch.cdist(x[:, 0], x[:, 1]),
    "cosine": lambda x: F.cosine_similarity(x, x.cos()),
    "products": lambda x: x @ x.mT + (x @ x[0, 0, 0])[..., None] + torch.einsum("ncij,ndjk->ncik", x, x),
    "baddbmm": lambda x: torch.baddbmm(x[:, 0], x[:, 1], x[:, 2], beta=0.5, alpha=2),
    "addmm": lambda x: (
        torch.addmm(x[0, 0, 0], x[:, 0, 1], x[1, 1]) + torch.addmm(x[:, 0, 0], x[:, 0, 1], x[1, 1], alpha=2)
    ),
}


def transcribed(x, **options):
    labels = ids_of(x, 4)[:, :3] + 1
    scores = x.flatten(1, 2).log_softmax(-1).transpose(0, 1)
    return nn.CTCLoss(**options)(scores, labels, 24 - labels[:, 0], labels[:, 1] % 4)


LOSSES = {
    "cross_entropy": lambda x: F.cross_entropy(
        x[:, :, 0], ids_of(x, 4), torch.arange(1.0, 5), ignore_index=1, label_smoothing=0.1
    ),
    "soft_labels": lambda x: F.cross_entropy(
        x, x.cos().softmax(1), torch.arange(1.0, 5), label_smoothing=0.1
    ),
    "nll": lambda x: F.nll_loss(x[:, :, 0], ids_of(x, 4), torch.arange(1.0, 5), ignore_index=1),
    "distances": lambda x: sum(
        loss(x, x.cos()) for loss in (F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.huber_loss)
    ),
    "huber": lambda x: F.huber_loss(x, x.cos(), reduction="none", delta=0.3),
    "summed": lambda x: F.mse_loss(x, x.cos(), reduction="sum") + F.l1_loss(x, x.cos(), reduction="none"),
    "logits": lambda x: F.binary_cross_entropy_with_logits(
        x, (x.cos() > 0.5).to(x.dtype), pos_weight=torch.full((6,), 2.0)
    ),
    "probabilities": lambda x: F.binary_cross_entropy(x.sigmoid(), (x.cos() > 0.5).to(x.dtype)),
    "ctc": lambda x: transcribed(x, blank=5, reduction="none", zero_infinity=True)[:, None] + transcribed(x),
    "divergence": lambda x: F.kl_div(x.log_softmax(1), x.detach().cos().softmax(1), reduction="batchmean"),
}


class On(nn.Module):
    """A layer, on a part of the input or on another view of it."""

    def __init__(self, layer, view):
        super().__init__()
        self.layer, self.view = layer, view

    def forward(self, x):
        return self.view(self.layer, x)


def on_lines(layer):
    return On(layer, lambda layer, x: layer(x.flatten(2)))


def recurrent(layer):
    def run(layer, x):
        start = x[:, 1, :2].transpose(0, 1).contiguous()
        output, state = layer(x[:, 0], (start, start.sin()) if isinstance(layer, nn.LSTM) else start)
        return output.sum(1)[:, :6] + sum(state[-1] if isinstance(state, tuple) else state)

    return On(layer, run)


def attend(layer, x):
    tokens = x[:, 0]
    padding = (x[:, 1, 0] > 0) & (torch.arange(6) > 0)
    return torch.cat(layer(tokens, tokens, tokens, key_padding_mask=padding), 1)


def layer_cases():
    return {
        "conv1d": on_lines(nn.Conv1d(4, 6, 3, stride=2, padding=2, dilation=2, groups=2)),
        "same": nn.Conv2d(4, 2, (2, 3), padding="same"),
        "reflected": nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        "transposed": nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1),
        "transposed1d": on_lines(nn.ConvTranspose1d(4, 2, 3, 2)),
        "weight_norm": nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3)),
        "pools": lambda x: (
            F.max_pool2d(x, 3, 2, ceil_mode=True) + F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)
        ),
        "pools1d": lambda x: (
            F.max_pool1d(x[:, 0], 2) + F.avg_pool1d(x[:, 0], 2) + F.adaptive_avg_pool1d(x[:, 0], 3)
        ),
        "adaptive": lambda x: F.adaptive_avg_pool2d(x, (4, 5)) + F.adaptive_max_pool2d(x, (4, 5)),
        "resizes": lambda x: sum(
            F.interpolate(x, (9, 4), mode=mode)
            for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
        ),
        "scales": lambda x: (
            F.interpolate(x, scale_factor=1.7, mode="bicubic", antialias=True)
            + F.interpolate(x, scale_factor=1.7, mode="bilinear", align_corners=True)
        ),
        "resizes1d": lambda x: F.interpolate(x[:, 0], 9, mode="linear") + F.interpolate(x[:, 0], 9),
        "batch_norm1d": on_lines(nn.BatchNorm1d(4, affine=False)),
        "no_statistics": nn.BatchNorm2d(4, track_running_stats=False),
        "instance_norm": nn.InstanceNorm2d(4, affine=True),
        "layer_norms": nn.Sequential(
            nn.LayerNorm((6, 6), elementwise_affine=False), nn.RMSNorm(6, 1e-6), nn.LayerNorm(6, bias=False)
        ),
        "padded_embedding": On(
            nn.Embedding(6, 6, padding_idx=1), lambda layer, x: layer(ids_of(x, 6)) * x[:, 0]
        ),
        "small_padded_embedding": On(
            nn.Embedding(3, 6, padding_idx=1), lambda layer, x: layer(ids_of(x, 3)) * x[:, 0]
        ),
        "attention": On(nn.MultiheadAttention(6, 2, dropout=0.1, batch_first=True), attend),
        "grouped_heads": lambda x: F.scaled_dot_product_attention(
            x, x[:, :2], x[:, 2:], x.cos(), scale=0.3, enable_gqa=True
        ),
        "causal": lambda x: F.scaled_dot_product_attention(
            x, x, x, torch.ones(6, 6, dtype=torch.bool).tril()
        ),
        "lstm": recurrent(nn.LSTM(6, 6, 2, bias=False, batch_first=True)),
        "gru": recurrent(nn.GRU(6, 6, bidirectional=True, batch_first=True)),
        "rnn": recurrent(nn.RNN(6, 6, 2, bias=False, batch_first=True)),
        "time_first_rnn": On(
            nn.RNN(6, 6, 2, dropout=0.2), lambda layer, x: layer(x[:, 0].transpose(0, 1))[0].transpose(0, 1)
        ),
        "relu_rnn": recurrent(nn.RNN(6, 6, nonlinearity="relu", bidirectional=True, batch_first=True)),
        "local_response": nn.Sequential(nn.LocalResponseNorm(3, 0.7), nn.LocalResponseNorm(2, 2, 0.5, 3)),
        "cells": On(
            nn.ModuleList([nn.LSTMCell(6, 6), nn.GRUCell(6, 6)]),
            lambda cells, x: cells[1](*cells[0](x[:, 0, 0])),
        ),
    }


class Cases(nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases = cases
        self.layers = nn.ModuleDict(
            {name: case for name, case in cases.items() if isinstance(case, nn.Module)}
        )
        self.weights = nn.ParameterDict({f"of_{name}": torch.rand(SHAPE) + 0.5 for name in cases})

    def forward(self, x):
        results = [case(x * self.weights[f"of_{name}"]) for name, case in self.cases.items()]
        rows = [result.expand(x.size(0), 1) if result.dim() == 0 else result.flatten(1) for result in results]
        # Each counts alike in the loss, and each value differently.
        return torch.cat(
            [row * torch.arange(1.0, row.size(1) + 1).cos() / row.size(1) ** 0.5 for row in rows], 1
        )


def described(cases):
    model = Cases(cases)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    return {"model": model, "inputs": (torch.randn(3, *SHAPE),), "loss": torch.sum, "optimizer": optimizer}


def elementwise():
    return described(ELEMENTWISE)


def shapes():
    return described(SHAPES)


def reductions():
    return described(REDUCTIONS | LOSSES)


def layers():
    return described(layer_cases())
