"""`faulty_framework.py RUNNER FAULT --device ...` is a framework's runner, with a convention changed."""

import itertools
import runpy
import sys


def set_adams_epsilon(epsilon_at_step):
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    steps = {}

    def before_step(optimizer, *_):
        step = next(steps.setdefault(optimizer, itertools.count(1)))
        for group in optimizer.param_groups:
            group["eps"] = epsilon_at_step(step, group["betas"][1])

    register_optimizer_step_pre_hook(before_step)


def larger_epsilon():
    set_adams_epsilon(lambda *_: 1e-7)


def epsilon_before_bias_correction():
    """The right number in Keras's place."""
    set_adams_epsilon(lambda step, beta: 1e-8 / (1 - beta**step) ** 0.5)


def swapped_gates():
    import torch

    lstm = torch._VF.lstm

    def swapped(values):
        input_gate, forget_gate, *others = values.chunk(4)
        return torch.cat([forget_gate, input_gate, *others])

    torch._VF.lstm = lambda x, state, weights, *rest: lstm(x, state, list(map(swapped, weights)), *rest)


def asymmetric_padding():
    """As TensorFlow's SAME pads for a stride of 2."""
    from torch.nn import Conv2d, functional

    Conv2d.forward = lambda self, x: functional.conv2d(
        functional.pad(x, (0, 1, 0, 1)), self.weight, self.bias, self.stride
    )


def missing_wait():
    from plumb_harness.runners.answers import Answers

    load = Answers.load

    def load_without_wait(self, request):
        reply = load(self, request)
        self._session.wait = lambda _: None
        return reply

    Answers.load = load_without_wait


runner, fault = sys.argv[1:3]
del sys.argv[1:3]
globals()[fault]()
runpy.run_module(f"plumb_harness.runners.{runner}", run_name="__main__")
