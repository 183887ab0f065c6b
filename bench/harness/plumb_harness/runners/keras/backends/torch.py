"""Keras on PyTorch."""

from collections.abc import Iterable
from typing import Any

import keras
import torch

from ....tensors import Array
from ...pytorch.compiling import require_compiler
from ...pytorch.device import Device
from .. import driver
from ..driver import Batch, Tensor
from ..lists import TensorList
from ..options import Options


def _operand(other: Any) -> Any:
    return other.items if isinstance(other, TensorList) else other


class _ForeachList(TensorList):
    def __init__(self, items: Iterable[Any], optimizer: keras.Optimizer) -> None:
        super().__init__(
            [item.value if isinstance(item, keras.Variable) else item for item in items], optimizer
        )

    def __add__(self, other: Any) -> TensorList:
        # Without `alpha`, PyTorch would wait for a scalar tensor and read it as a number.
        alpha = {"alpha": 1.0} if isinstance(other, torch.Tensor) else {}
        return self._like(torch._foreach_add(self.items, _operand(other), **alpha))

    def __sub__(self, other: Any) -> TensorList:
        return self._like(torch._foreach_sub(self.items, _operand(other)))

    def __mul__(self, other: Any) -> TensorList:
        return self._like(torch._foreach_mul(self.items, _operand(other)))

    def __truediv__(self, other: Any) -> TensorList:
        return self._like(torch._foreach_div(self.items, _operand(other)))

    def sqrt(self) -> TensorList:
        return self._like(torch._foreach_sqrt(self.items))

    def norm(self) -> Any:
        return torch.linalg.vector_norm(torch.stack(torch._foreach_norm(self.items)))

    def approach(self, target: TensorList, share: float) -> None:
        torch._foreach_lerp_(self.items, target.items, share)

    def accumulate(self, decay: float, increment: TensorList) -> None:
        torch._foreach_mul_(self.items, decay)
        torch._foreach_add_(self.items, increment.items)

    def raise_to(self, floor: TensorList) -> None:
        torch._foreach_maximum_(self.items, floor.items)

    def descend(self, step: TensorList) -> None:
        torch._foreach_sub_(self.items, step.items)


class Driver(driver.Driver):
    list_type = _ForeachList

    def __init__(self, device: Device, options: Options) -> None:
        super().__init__(device, options)
        if options.jit_compile is True:
            require_compiler(device.handle)
        device.reset_peak()
        device.tune(flush_denormal=options.tuned_kernels, cudnn_benchmark=options.tuned_kernels)
        # Otherwise a second number of rows would be compiled with dynamic shapes.
        torch._dynamo.config.automatic_dynamic_shapes = False

    def gather(self, whole: Batch, indices: Array) -> Iterable[Any]:
        calls = torch.from_numpy(indices).to(self._device.handle)
        return ([tuple(part.index_select(0, rows) for part in whole) for rows in call] for call in calls)

    def seed_dropout(self, model: keras.Model, seed: int) -> None:
        # A layer with no seed of its own draws from PyTorch's generator.
        torch.manual_seed(seed)

    def apply(self, optimizer: keras.Optimizer, gradients: list[Tensor], jit_compile: bool) -> None:
        with torch.no_grad():
            (torch.compile(optimizer.apply) if jit_compile else optimizer.apply)(gradients)
