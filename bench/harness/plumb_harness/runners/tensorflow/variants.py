"""The ways to run the `tensorflow` stack. The keys of their options are the fields of options.Options."""

from collections.abc import Callable
from typing import Any

from ...protocol import Json
from ...variants import MALLOC, Change, Settings, Variant
from ...workloads import layer_types
from ..layers import Layer, every_layer, read_layers

DescribeLayers = Callable[[Json], list[Json]]

# TensorFlow turns it on by itself only on some processors.
ONEDNN = Change("oneDNN", environment={"TF_ENABLE_ONEDNN_OPTS": "1"})
# Gives the GPU a thread of its own to launch kernels from.
PRIVATE_GPU_THREADS = Change("private GPU threads", environment={"TF_GPU_THREAD_MODE": "gpu_private"})
# Ops that run side by side compete for cores that each of them could fill.
ONE_OP_AT_A_TIME = Change("one op at a time", environment={"TF_NUM_INTEROP_THREADS": "1"})
_XLA = Change("XLA", "train_step = tf.function(train_step, jit_compile=True)", {"xla": True})
_CONCRETE = Change(
    "concrete functions",
    "train_step = train_step.get_concrete_function(x, target)",
    {"concrete_functions": True},
)
_PADDING = Change(
    "small maps padded beforehand",
    """\
# In place of padding="SAME", where the image is lower than the kernel. The kernel's sides are odd.
sides = [(taps // 2, taps // 2) for taps in kernel.shape[:2]]
y = tf.nn.conv2d(tf.pad(x, [(0, 0), *sides, (0, 0)]), kernel, 1, "VALID")""",
    {"pad_small_maps": True},
)
CHANGES = [_XLA, ONE_OP_AT_A_TIME, _CONCRETE, _PADDING, ONEDNN, PRIVATE_GPU_THREADS, MALLOC]


def variant_with(*changes: Change) -> Variant:
    options: dict[str, Any] = {key: value for change in changes for key, value in change.options.items()}
    environment = {key: value for change in changes for key, value in change.environment.items()}
    return Variant(", ".join(change.name for change in changes) or "out of the box", options, environment)


def is_lower_than_kernel(layer: Layer) -> bool:
    """If so, oneDNN's AVX2 kernel for the weights' gradient refuses it, and its reference kernel runs."""
    return layer.type == "conv2d" and bool(layer.input[1] < layer.options["kernel"][0])


def may_have_small_map(workload: Json, describe_layers: DescribeLayers | None) -> bool:
    if "conv2d" not in layer_types(workload) or "graph" in workload:
        return False
    if not describe_layers:
        return True
    return any(map(is_lower_than_kernel, every_layer(read_layers(describe_layers(workload)))))


def settings(device: str, workload: Json, describe_layers: DescribeLayers | None = None) -> Settings:
    types = layer_types(workload)
    if device == "cpu":
        shared = [_CONCRETE, *[_PADDING] * may_have_small_map(workload, describe_layers), ONEDNN, MALLOC]
        # XLA's convolutions and pooling take several times as long as oneDNN's.
        ways = [[ONE_OP_AT_A_TIME], *[[_XLA, ONE_OP_AT_A_TIME]] * ("conv2d" not in types), []]
    elif device.startswith("cuda"):
        shared = [_CONCRETE, PRIVATE_GPU_THREADS]
        # XLA cannot call cuDNN's recurrent layers.
        ways = [[], [_XLA]] if types & {"lstm", "gru"} else [[_XLA], []]
    else:
        shared, ways = [_CONCRETE], [[_XLA]]
    return {"default": [variant_with()], "tuned": [variant_with(*way, *shared) for way in ways]}
