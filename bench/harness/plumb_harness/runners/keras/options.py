"""What a variant may choose."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from ...protocol import Json

# An option that begins so names a module of recipes/.
RECIPE = "recipe."


@dataclass(frozen=True)
class Options:
    # As `compile` takes it. "auto" is XLA on JAX, XLA on TensorFlow if it has a GPU, and off on PyTorch.
    jit_compile: bool | str = "auto"
    # Sets `steps_per_execution` to the number of batches.
    whole_rounds: bool = False
    # On PyTorch: flushes denormals on the CPU, and has cuDNN time its algorithms.
    tuned_kernels: bool = False
    # On JAX: XLA's flags, each an option. Here an unknown one raises, while in XLA_FLAGS it ends the process.
    compiler_options: Json = field(default_factory=dict)
    recipes: tuple[str, ...] = ()

    def from_recipe(self, name: str, default: Any = None) -> Any:
        """The class or function of that name, if one of the recipes has it."""
        modules = (import_module(f".recipes.{recipe}", __package__) for recipe in self.recipes)
        return next((getattr(module, name) for module in modules if hasattr(module, name)), default)


def read_options(options: Json) -> Options:
    recipes = tuple(key.removeprefix(RECIPE) for key in options if key.startswith(RECIPE))
    flags = {key: value for key, value in options.items() if key.startswith("xla_")}
    plain = {key: value for key, value in options.items() if not key.startswith((RECIPE, "xla_"))}
    return Options(**plain, compiler_options=flags, recipes=recipes)
