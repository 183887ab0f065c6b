"""The ways to run Keras on each back end. The keys of their options are the fields of options.Options."""

from dataclasses import replace

from ...protocol import Json
from ...variants import MALLOC, TUNED_MALLOC, Change, Settings, Variant
from ...workloads import layer_types
from ..jax.variants import WIDER_GRAPHS, WITHOUT_YNNPACK
from ..tensorflow.variants import ONE_OP_AT_A_TIME, ONEDNN, PRIVATE_GPU_THREADS

_JIT = {"jit_compile": True}
_NO_JIT = {"jit_compile": False}
_ROUNDS = {"whole_rounds": True}
_RECURRENT = {"lstm", "gru"}


def settings(backend: str, device: str, workload: Json) -> Settings:
    types = layer_types(workload)
    tuned = {"tensorflow": _on_tensorflow, "torch": _on_torch, "jax": _on_jax}[backend](device, types)
    return {
        setting: [replace(v, environment={**v.environment, "KERAS_BACKEND": backend}) for v in variants]
        for setting, variants in {"default": [Variant("out of the box")], "tuned": tuned}.items()
    }


def _on_tensorflow(device: str, types: set[str]) -> list[Variant]:
    if device.startswith("cuda"):
        # No steps_per_execution, whose tf.data iterator would copy each batch from the host.
        graph = Variant("graph", _NO_JIT, PRIVATE_GPU_THREADS)
        # Keras refuses XLA for a model with cuDNN's recurrent layers.
        return [graph] if types & _RECURRENT else [Variant("XLA", _JIT, PRIVATE_GPU_THREADS), graph]
    if device != "cpu":
        return [Variant("XLA", _JIT)]
    serial = TUNED_MALLOC | ONEDNN | ONE_OP_AT_A_TIME
    if "conv2d" in types:
        return [
            Variant("oneDNN, one op at a time, tuned malloc", _NO_JIT, serial),
            Variant("oneDNN, tuned malloc", _NO_JIT, TUNED_MALLOC | ONEDNN),
            Variant("XLA, tuned malloc", _JIT, serial),
        ]
    # Beside a long sequence, the cost of a call is nothing.
    rounds, suffix = ({}, "") if types & _RECURRENT else (_ROUNDS, ", steps_per_execution")
    return [
        Variant(f"XLA, tuned malloc{suffix}", _JIT | rounds, serial),
        Variant(f"oneDNN, one op at a time, tuned malloc{suffix}", _NO_JIT | rounds, serial),
        Variant(f"tuned malloc{suffix}", _NO_JIT | rounds, TUNED_MALLOC),
    ]


def _on_torch(device: str, types: set[str]) -> list[Variant]:
    suffix, environment = (", tuned malloc", TUNED_MALLOC) if device == "cpu" else ("", {})
    eager = Variant(f"eager{suffix}", {"tuned_kernels": True, **_NO_JIT}, environment)
    compiled = Variant(f"torch.compile{suffix}", {"tuned_kernels": True, **_JIT}, environment)
    # Under torch.compile Keras gives up cuDNN, and unrolls every time step into the graph.
    return [eager] if types & _RECURRENT else [compiled, eager]


def _on_jax(device: str, types: set[str]) -> list[Variant]:
    if device != "cpu":
        graphs = Variant("XLA, wider CUDA graphs", {}, _as_xla_flags(WIDER_GRAPHS))
        usual = [Variant("XLA, steps_per_execution", _ROUNDS), Variant("XLA")]
        return [*usual, graphs] if device.startswith("cuda") else usual
    plain = Variant("XLA, tuned malloc", {}, TUNED_MALLOC)
    rounds = Variant("XLA, steps_per_execution, tuned malloc", _ROUNDS, TUNED_MALLOC)
    eigen = Variant("XLA without YNNPACK, tuned malloc", {}, TUNED_MALLOC | _as_xla_flags(WITHOUT_YNNPACK))
    # Beside a convolution or a long sequence, the cost of a call is nothing.
    return [plain, eigen] if types & {"conv2d", *_RECURRENT} else [plain, rounds, eigen]


def _as_xla_flags(compiler_options: Json) -> dict[str, str]:
    """Keras passes no options to jit."""
    return {"XLA_FLAGS": " ".join(f"--{name}={value}" for name, value in compiler_options.items())}


CHANGES: list[Change] = [MALLOC]
