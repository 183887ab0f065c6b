"""Keras on TensorFlow."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from ....tensors import Array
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

    def gather(self, whole: Batch, indices: Array) -> Iterable[Any]:
        def take(rows: Tensor) -> Batch:
            return tf.gather(whole[0], rows), tf.gather(whole[1], rows)

        calls, steps, rows = indices.shape
        if steps == 1:
            return ([take(tf.constant(batch))] for batch in indices[:, 0])
        batches = tf.data.Dataset.from_tensor_slices(indices.reshape(-1, rows)).map(take).prefetch(steps)
        return itertools.repeat(iter(batches), calls)

    def apply(self, optimizer: keras.Optimizer, gradients: list[Tensor], jit_compile: bool) -> None:
        tf.function(optimizer.apply, jit_compile=jit_compile, autograph=False)(gradients)
