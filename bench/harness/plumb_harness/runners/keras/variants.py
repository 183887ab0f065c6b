"""The ways to run Keras on each back end. options.read_options reads their options."""

import re
from dataclasses import replace
from pathlib import Path

from ...protocol import Json
from ...variants import MALLOC, Change, Settings
from ...workloads import layer_types
from ..jax.variants import CAPTURED_CONVOLUTIONS, FEWER_COPIES, WIDE_VECTORS, WIDER_GRAPHS, WITHOUT_YNNPACK
from ..tensorflow.variants import (
    ONE_OP_AT_A_TIME,
    ONEDNN,
    PRIVATE_GPU_THREADS,
    DescribeLayers,
    may_have_small_map,
    variant_with,
)
from .options import RECIPE

_RECURRENT = {"lstm", "gru"}
_USE_LAYERS = "# Build the model with what follows, in place of the same names in keras.layers.\n"
_USE_ADAM = """

class Adam(keras.optimizers.Adam):  # In place of Keras's, for float32 weights and one device.
    def _backend_update_step(self, gradients, weights, rate):
        gradients = [keras.ops.convert_to_tensor(gradient, sparse=False) for gradient in gradients]
        count = keras.ops.cast(self.iterations + 1, "float32")
        settings = dict(lr=keras.ops.cast(rate, "float32"), beta1=self.beta_1, beta2=self.beta_2)
        fused_adam(weights, gradients, self._momentums, self._velocities, count, eps=self.epsilon, **settings)
"""


def _text(path: Path) -> str:
    """A module as a script: its docstring becomes a comment, and what it imports of ours is written out."""
    text = re.sub(r'\A"""(.*)"""\n', r"# \1", path.read_text())
    return re.sub(
        r"^from \.\.\.([\w.]+) import .*",
        lambda found: _text(path.parents[2].joinpath(*found[1].split(".")).with_suffix(".py")),
        text,
        flags=re.MULTILINE,
    )


def _recipe(name: str, module: str) -> Change:
    text = _text(Path(__file__).with_name("recipes") / f"{module}.py")
    script = f"import keras\n{text}{_USE_ADAM}" if "def fused_adam" in text else _USE_LAYERS + text
    return Change(name, script, {RECIPE + module: True})


def _compile(name: str, argument: str, options: Json) -> Change:
    return Change(name, f"model.compile(optimizer, loss, {argument})", options)


def _xla_flags(name: str, flags: Json) -> Change:
    line = " ".join(f"--{flag}={value}" for flag, value in flags.items())
    script = (
        "import os  # Before importing Keras.\n"
        f"os.environ['XLA_FLAGS'] = os.environ.get('XLA_FLAGS', '') + {f' {line}'!r}"
    )
    return Change(name, script, flags)


_JIT = _compile("jit_compile", "jit_compile=True", {"jit_compile": True})
_NO_JIT = _compile("no jit_compile", "jit_compile=False", {"jit_compile": False})
_ROUNDS = _compile("steps_per_execution", "steps_per_execution=8", {"whole_rounds": True})
_TORCH_KERNELS = Change(
    "flushed denormals or cudnn.benchmark",
    "import torch\ntorch.set_flush_denormal(True)\ntorch.backends.cudnn.benchmark = True",
    {"tuned_kernels": True},
)
_WITHOUT_YNNPACK = _xla_flags("without YNNPACK", WITHOUT_YNNPACK)
_CPU_FLAGS = [_xla_flags("512-bit vectors", WIDE_VECTORS), _xla_flags("no copies of weights", FEWER_COPIES)]
_WIDER_GRAPHS = _xla_flags("wider CUDA graphs", WIDER_GRAPHS)
_WIDEST_GRAPHS = _xla_flags("wider CUDA graphs, with convolutions", WIDER_GRAPHS | CAPTURED_CONVOLUTIONS)
_PADDING = _recipe("small maps padded beforehand", "tensorflow_padding")
_BLOCK_LSTM = _recipe("BlockLSTM", "tensorflow_block_lstm")
_ONEDNN_DENSE = _recipe("oneDNN dense layers", "torch_dense")
# Each recipe is for the models that have one of its types of layer or optimiser.
_Recipes = list[tuple[set[str], Change]]
_TENSORFLOW_FUSED: _Recipes = [
    ({"batch_norm"}, _recipe("fused batch norm", "tensorflow_batch_norm")),
    ({"adam", "adamw"}, _recipe("fused Adam", "tensorflow_adam")),
]
_TORCH_FUSED: _Recipes = [
    ({"batch_norm"}, _recipe("fused batch norm", "torch_batch_norm")),
    ({"adam", "adamw"}, _recipe("fused Adam", "torch_adam")),
]
_TORCH_ON_CPU: _Recipes = [
    (_RECURRENT, _recipe("PyTorch's recurrent kernels", "torch_recurrent")),
    ({"dropout"}, _recipe("dropout by rand", "torch_dropout")),
]
_JAX_ON_CPU: _Recipes = [
    ({"conv2d"}, _recipe("slow convolutions as products", "jax_convolution")),
    ({"max_pool2d"}, _recipe("pooling by slices", "jax_pooling")),
]
CHANGES = [
    *(_JIT, _NO_JIT, _ROUNDS, _TORCH_KERNELS, _WITHOUT_YNNPACK, *_CPU_FLAGS, _WIDER_GRAPHS, _WIDEST_GRAPHS),
    *(_PADDING, _BLOCK_LSTM, _ONEDNN_DENSE),
    *(change for _, change in _TENSORFLOW_FUSED + _TORCH_FUSED + _TORCH_ON_CPU + _JAX_ON_CPU),
    *(ONE_OP_AT_A_TIME, ONEDNN, PRIVATE_GPU_THREADS, MALLOC),
]


def settings(
    backend: str, device: str, workload: Json, describe_layers: DescribeLayers | None = None
) -> Settings:
    types = layer_types(workload) | {workload.get("optimizer", {}).get("type", "adam")}
    if backend == "tensorflow":
        tuned = _on_tensorflow(device, types, may_have_small_map(workload, describe_layers))
    else:
        tuned = (_on_torch if backend == "torch" else _on_jax)(device, types)
    found = {"default": [variant_with()], "tuned": [variant_with(*changes) for changes in tuned]}
    if backend == "jax" and device == "cpu":
        if _for(types, _JAX_ON_CPU):
            # The recipes mostly mend gradients, and can slow a forward pass.
            found["tuned"].append(replace(variant_with(MALLOC), is_for_inference=True))
        # Flags come and go with JAX's versions.
        unflagged = variant_with(*(change for change in tuned[0] if change not in _CPU_FLAGS))
        found["tuned"].append(replace(unflagged, is_fallback=True))
    return {
        setting: [replace(v, environment={**v.environment, "KERAS_BACKEND": backend}) for v in variants]
        for setting, variants in found.items()
    }


def _for(types: set[str], recipes: _Recipes) -> list[Change]:
    return [change for wanted, change in recipes if types & wanted]


def _rounds(types: set[str]) -> list[Change]:
    """Beside a convolution or a long sequence, the cost of a call is nothing."""
    return [] if types & {"conv2d", *_RECURRENT} else [_ROUNDS]


def _on_tensorflow(device: str, types: set[str], small_maps: bool) -> list[list[Change]]:
    fused = _for(types, _TENSORFLOW_FUSED)
    if device.startswith("cuda"):
        # No steps_per_execution, whose tf.data iterator would copy each batch from the host.
        graph = [_NO_JIT, *fused, PRIVATE_GPU_THREADS]
        # Keras refuses XLA for a model with cuDNN's recurrent layers.
        return [graph] if types & _RECURRENT else [[_JIT, PRIVATE_GPU_THREADS], graph]
    if device != "cpu":
        return [[_JIT]]
    shared = [*_rounds(types), ONEDNN, MALLOC]
    graph = [*fused, *[_PADDING] * small_maps, *[_BLOCK_LSTM] * ("lstm" in types), *shared]
    # XLA's convolutions and pooling take several times as long as oneDNN's.
    xla = [] if "conv2d" in types else [[_JIT, ONE_OP_AT_A_TIME, *shared]]
    return [[ONE_OP_AT_A_TIME, *graph], *xla, graph]


def _on_torch(device: str, types: set[str]) -> list[list[Change]]:
    if device == "cpu":
        # Compiled, a step still pays for Dynamo's checks of Keras's objects, and gains little on these.
        eager = [*_for(types, _TORCH_FUSED + _TORCH_ON_CPU), _TORCH_KERNELS, MALLOC]
        return [[_ONEDNN_DENSE, *eager], eager] if "linear" in types else [eager]
    eager = [*(_for(types, _TORCH_FUSED) if device.startswith("cuda") else []), _TORCH_KERNELS]
    # Under torch.compile Keras gives up cuDNN, and unrolls every time step into the graph.
    return [eager] if types & _RECURRENT else [[_JIT, _TORCH_KERNELS], eager]


def _on_jax(device: str, types: set[str]) -> list[list[Change]]:
    if device != "cpu":
        graphed = [[_WIDER_GRAPHS], [_WIDEST_GRAPHS]] if "conv2d" in types else [[_WIDER_GRAPHS]]
        return [[_ROUNDS], [], *(graphed if device.startswith("cuda") else [])]
    fast = [*_for(types, _JAX_ON_CPU), *_CPU_FLAGS, *_rounds(types), MALLOC]
    return [fast] if types & _RECURRENT else [fast, [_WITHOUT_YNNPACK, *fast]]
