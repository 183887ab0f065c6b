"""The ways to run the `tensorflow` stack."""

from ...protocol import Json
from ...variants import MALLOC, TUNED_MALLOC, Change, Settings, Variant
from ...workloads import layer_types

# TensorFlow turns oneDNN on by itself only on some processors.
ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "1"}
# Ops that run side by side compete for cores that each of them could fill.
ONE_OP_AT_A_TIME = {"TF_NUM_INTEROP_THREADS": "1"}
# Gives the GPU a thread of its own to launch kernels from.
PRIVATE_GPU_THREADS = {"TF_GPU_THREAD_MODE": "gpu_private"}

_XLA = {"xla": True}


def settings(device: str, workload: Json) -> Settings:
    types = layer_types(workload)
    if device == "cpu":
        tuned = _for_cpu(types)
    elif device.startswith("cuda"):
        tuned = [Variant("XLA", _XLA, PRIVATE_GPU_THREADS), Variant("graph", {}, PRIVATE_GPU_THREADS)]
        # XLA cannot call cuDNN's recurrent layers.
        if types & {"lstm", "gru"}:
            tuned.reverse()
    else:
        tuned = [Variant("XLA", _XLA)]
    return {"default": [Variant("out of the box")], "tuned": tuned}


def _for_cpu(types: set[str]) -> list[Variant]:
    serial = TUNED_MALLOC | ONEDNN | ONE_OP_AT_A_TIME
    graph = Variant("oneDNN, one op at a time, tuned malloc", {}, serial)
    xla = Variant("XLA, tuned malloc", _XLA, serial)
    if "conv2d" in types:
        return [graph, Variant("oneDNN, tuned malloc", {}, TUNED_MALLOC | ONEDNN), xla]
    return [xla, graph, Variant("tuned malloc", {}, TUNED_MALLOC)]


CHANGES: list[Change] = [MALLOC]
