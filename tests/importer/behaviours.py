"""Small models, each of which does one thing that an import must keep or refuse."""

import random

import torch
import torchvision
from torch import nn
from torch.nn import functional as F


class Small(nn.Module):
    def __init__(self, between=lambda self, x: x):
        super().__init__()
        self.first, self.last, self.between = nn.Linear(4, 8), nn.Linear(8, 3), between

    def forward(self, x):
        return self.last(self.between(self, self.first(x).tanh()))


def described(model, rows=6, **more):
    inputs, target = (torch.randn(rows, 4),), torch.arange(rows) % 3
    return {"model": model, "inputs": inputs, "target": target, "loss": F.cross_entropy, **more}


def build():
    print("what a model file prints")
    return described(Small())


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.first, self.norm = nn.Linear(4, 8), nn.Linear(8, 8, bias=False), nn.BatchNorm1d(8)
        self.again, self.unused, self.untrained = nn.Linear(8, 8), nn.Linear(2, 2), nn.Linear(8, 8)
        self.last = nn.Linear(8, 3)
        self.again.weight = self.first.weight
        self.stem.requires_grad_(False)
        self.register_buffer("average", torch.ones(8))
        self.register_buffer("before", torch.zeros(8))
        self.register_buffer("order", torch.randperm(8, dtype=torch.int32))
        self.register_buffer("unsaved", torch.rand(8), persistent=False)

    def forward(self, x):
        x = self.norm(self.first(self.stem(x))).tanh() * self.average.clone() + self.before
        if self.training:
            with torch.no_grad():
                self.before.copy_(self.average)
                self.average.lerp_(1 + x.tanh().mean(0), 0.5)
        return self.last(self.untrained(self.again(x)[:, self.order] * self.unsaved) + self.average)


def stateful(kind=torch.optim.AdamW, **options):
    model = Stateful()
    groups = [
        {"params": model.last.parameters(), "lr": 0.02, "weight_decay": 0},
        {"params": [*model.norm.parameters(), *model.again.parameters(), *model.unused.parameters()]},
    ]
    return described(model, optimizer=kind(groups, lr=0.005, weight_decay=0.3, **options))


def with_adam():
    return stateful(torch.optim.Adam, betas=(0.5, 0.9), amsgrad=True, fused=True)


def with_sgd():
    return stateful(torch.optim.SGD, momentum=0.8, nesterov=True, foreach=True)


def with_clipping():
    return with_sgd() | {"clip_norm": 0.05}


def with_rmsprop():
    return stateful(torch.optim.RMSprop, alpha=0.9, momentum=0.5, centered=True, eps=1e-3)


class Drops(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, x):
        x = x * self.scale
        by_depth = torchvision.ops.stochastic_depth(x, 0.4, "row", self.training)
        return torch.stack(
            [F.dropout(x, 0.1, self.training), by_depth, F.dropout2d(x, 0.25, self.training)], 1
        )


def drops():
    return {"model": Drops(), "inputs": (torch.ones(2000, 2, 2, 2),), "loss": torch.mean}


def one_row():
    return described(Small(), rows=1)


def large_batches_differ():
    return described(Small(lambda self, x: 2 * x if x.shape[0] > 10 else x))


def one_row_differs():
    return described(Small(lambda self, x: 2 * x if x.shape[0] == 1 else x))


def by_len():
    return described(Small(lambda self, x: x.view(len(x), -1) / len(x) + len(self._modules)))


def fixed_rows():
    return described(Small(lambda self, x: x.view(6, 8)))


class Odd(nn.Module):
    def forward(self, x):
        x = torch.lgamma(x)
        return x.cumprod(1) + x.atan()


def missing_ops():
    model = Small(lambda self, x: self.odd(x) + x[x[:, 0] > 0].sum())
    model.odd = Odd()
    return described(model)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


def own_backward():
    return described(Small(lambda self, x: Reversed.apply(x)))


def gradient_hook():
    model = Small()
    model.first.bias.register_hook(lambda gradient: gradient.clamp(-9, 9))
    return described(model)


def branch_on_values():
    return described(Small(lambda self, x: x if x.sum() > 0 else -x))


def python_draws():
    return described(Small(lambda self, x: x if random.random() < 2 else -x))


def python_state():
    calls = []
    return described(Small(lambda self, x: calls.append(0) or x * len(calls)))


def with_attributes(between, **attributes):
    model = Small(between)
    vars(model).update(attributes)
    return described(model)


def counter():
    return with_attributes(
        lambda self, x: setattr(self, "steps", self.steps + 1) or x * (self.steps < 100), steps=0
    )


def carried_tensor():
    def between(self, x):
        last, self.last_mean = self.last_mean, x.detach().mean(0)
        return x + last

    return with_attributes(between, last_mean=torch.zeros(8))


def kept_for_plots():
    return with_attributes(lambda self, x: setattr(self, "seen", x.detach()) or x)


def clamped_weight():
    return described(Small(lambda self, x: (self.last.weight.data.clamp_(-9, 9), x)[1]))


def clamped_without_gradient():
    def between(self, x):
        y = x * 2
        with torch.no_grad():
            y[:, :2].clamp_(-9, 9)
        return y

    return described(Small(between))


def replaced_data():
    return described(
        Small(lambda self, x: setattr(self.last.bias, "data", self.last.bias.data.clamp(-9, 9)) or x)
    )


def transposed_tie():
    model = Small()
    model.back = nn.Parameter(model.first.weight.t())
    return described(model)


def earlier_view():
    model = Small(lambda self, x: x + self.column)
    model.column = model.first.weight.detach()[:, 1]
    return described(model)


def own_generator():
    return described(Small(lambda self, x: x + torch.rand(8, generator=torch.Generator().manual_seed(1))))


def loss_on_the_example():
    x = torch.randn(6, 4)
    return {"model": nn.Linear(4, 4), "inputs": (x,), "loss": lambda output: F.mse_loss(output, x)}


def nested():
    return described(Small()) | {"inputs": (torch.randn(6, 4), {"mask": torch.ones(6, 4)})}


def one_row_trains_otherwise():
    return described(Small(lambda self, x: 2 * x if self.training and x.shape[0] == 1 else x))


def lazy_with_a_warm_up():
    model = nn.LazyLinear(3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
    torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 100)
    return described(model, optimizer=optimizer)


def other_optimizer():
    model = Small()
    return described(model, optimizer=torch.optim.Adagrad(model.parameters()))


def other_betas():
    model = Small()
    groups = [{"params": model.first.parameters()}, {"params": model.last.parameters(), "betas": (0.5, 0.9)}]
    return described(model, optimizer=torch.optim.Adam(groups))


def negative_clip():
    return described(Small(), clip_norm=-1)


def misspelt():
    return described(Small(), optimiser=None)


def failing():
    return 1 / 0
