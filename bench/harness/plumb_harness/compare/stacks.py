"""The stacks that can be compared: the command of each one's runner, and its variants."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ..environments import ENVIRONMENT_OF, ON_RANKS, interpreter
from ..protocol import NEEDS_MODEL_FILE, Json
from ..runners.jax import variants as jax
from ..runners.keras import variants as keras
from ..runners.pytorch import variants as pytorch
from ..runners.tensorflow import variants as tensorflow
from ..variants import Change, Settings, Variant
from .binary import describe_layers


@dataclass(frozen=True)
class Stack:
    name: str
    command: tuple[str, ...]
    # From the device and the workload.
    settings: Callable[[str, Json], Settings]
    # Which it runs of an imported model, if either.
    imported: Literal["graph", "module"] | None = None
    # All that its tuned variants may do.
    changes: Sequence[Change] = ()

    def refusal(self, workload: Json, has_model_file: bool) -> str | None:
        """Why it cannot run the workload, where that is known without starting it."""
        if "graph" not in workload or self.imported == "graph":
            return None
        if self.imported == "module":
            return None if has_model_file else NEEDS_MODEL_FILE
        return "it runs lists of layers, and no imported model"


def _frameworks(plumb: Path) -> dict[str, tuple[str, Callable[[str, Json], Settings]]]:
    """Each framework stack's package in runners/, and its settings."""
    layers_of = partial(describe_layers, plumb)
    return {
        "torch": ("pytorch", pytorch.eager_settings),
        "torch-compile": ("pytorch", pytorch.compiled_settings),
        "jax": ("jax", partial(jax.settings, layers_of)),
        "tensorflow": ("tensorflow", partial(tensorflow.settings, describe_layers=layers_of)),
        "keras-tensorflow": ("keras", partial(keras.settings, "tensorflow", describe_layers=layers_of)),
        "keras-torch": ("keras", partial(keras.settings, "torch")),
        "keras-jax": ("keras", partial(keras.settings, "jax")),
    }


_PLUMB = {"plumb": ("tuned", "tuned"), "plumb-library": ("library", "default")}
_IMPORTED: dict[str, Literal["graph", "module"]] = {"pytorch": "module", "jax": "graph"}
_CHANGES = {
    "pytorch": pytorch.CHANGES,
    "jax": jax.CHANGES,
    "tensorflow": tensorflow.CHANGES,
    "keras": keras.CHANGES,
}


def python_for(stack: str) -> Path:
    """The harness's own interpreter if it has the framework, as after `pip install`; else Plumb's."""
    own = interpreter(ENVIRONMENT_OF[stack])
    modules = stack.removesuffix("-compile").split("-")
    return own if own.exists() and not all(map(find_spec, modules)) else Path(sys.executable)


def _python_runner(python: Path, package: str) -> tuple[str, ...]:
    return (str(python), "-m", f"plumb_harness.runners.{package}")


def built_in_stack(name: str, plumb: Path, python: Path | None = None) -> Stack:
    """`python` is the user's own interpreter, for every framework."""
    if name in _PLUMB:
        kernels, setting = _PLUMB[name]
        command = (str(plumb), "runner", "--kernels", kernels)
        return Stack(name, command, lambda *_: {setting: [Variant(f"{kernels} kernels")]}, "graph")
    package, settings = _frameworks(plumb)[name]
    runner = _python_runner(python or python_for(name), package)
    return Stack(name, runner, settings, _IMPORTED.get(package), _CHANGES[package])


def on_ranks(stack: Stack, ranks: int) -> Stack:
    command = (*_python_runner(Path(sys.executable), "ranks"), str(ranks), *stack.command)
    settings = pytorch.ddp_settings if stack.name == "torch" else stack.settings
    return Stack(ON_RANKS[stack.name], command, settings, changes=stack.changes)


def reference_commands(python: Path | None) -> list[tuple[str, ...]]:
    """The PyTorch runners that might serve as the reference. The user's interpreter need not have one."""
    interpreters = dict.fromkeys(filter(None, [python, python_for("torch")]))
    return [_python_runner(candidate, "pytorch") for candidate in interpreters]
