"""Random batches that fit a workload."""

import numpy as np

from ..protocol import Json
from ..tensors import Array
from ..workloads import walk


def random_input(workload: Json, rows: int, random: np.random.Generator) -> Array:
    shape = (rows, *workload["input"])
    vocabularies = [layer["vocabulary"] for layer in walk(workload["layers"]) if layer["type"] == "embedding"]
    if vocabularies:
        return random.integers(min(vocabularies), size=shape)
    return random.standard_normal(shape, dtype=np.float32)


def random_target(workload: Json, output_shape: tuple[int, ...], random: np.random.Generator) -> Array:
    if workload["loss"] == "cross_entropy":
        return random.integers(output_shape[-1], size=output_shape[:-1])
    return random.standard_normal(output_shape, dtype=np.float32)
