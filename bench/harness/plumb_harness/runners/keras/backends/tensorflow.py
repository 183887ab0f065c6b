"""Keras on TensorFlow."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from ...tensorflow.device import Device
from .. import driver
from ..driver import Batch, Tensor
from ..options import Options


class Driver(driver.Driver):
    # TensorFlow keeps int32 tensors on the host.
    index_type = "int64"

    def __init__(self, device: Device, options: Options) -> None:
        super().__init__(device, options)
        # For the rest of the process, which has no other device.
        tf.device(device.name).__enter__()

    def pack(self, batches: Sequence[Batch]) -> Any:
        if len(batches) == 1:
            return batches
        # Keras moves the loop over steps into the graph only for a tf.data iterator.
        stacked = tuple(tf.stack(tensors) for tensors in zip(*batches, strict=True))
        return iter(tf.data.Dataset.from_tensor_slices(stacked).cache().repeat())

    def apply(self, optimizer: keras.Optimizer, gradients: list[Tensor], jit_compile: bool) -> None:
        tf.function(optimizer.apply, jit_compile=jit_compile, autograph=False)(gradients)
