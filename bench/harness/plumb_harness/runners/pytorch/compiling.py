"""torch.compile: what it needs, and a model in the form that it gets from a script."""

import importlib.util
import os
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn

from ...errors import UnavailableError
from ...protocol import Json
from .layers import Recurrent
from .model import Model
from .options import Options


def require_compiler(device: torch.device) -> None:
    """Inductor builds its CPU kernels as Python extensions in C++, and Triton its driver as one in C."""
    on_gpu = device.type == "cuda"
    variable, usual = ("CC", ["gcc", "clang"]) if on_gpu else ("CXX", ["g++"])
    names = [os.environ[variable]] if variable in os.environ else usual
    if not any(map(shutil.which, names)):
        raise UnavailableError(
            f"torch.compile finds no {names[0]}; install it, or name a compiler in {variable}"
        )
    if not (header := Path(sysconfig.get_path("include", "posix_prefix"), "Python.h")).exists():
        raise UnavailableError(f"torch.compile finds no {header}; install Python's development headers")
    if on_gpu and not importlib.util.find_spec("triton"):
        raise UnavailableError("torch.compile needs Triton on a GPU, and this PyTorch has none")


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, Recurrent) or super().is_leaf_module(m, module_qualified_name)


def as_in_a_script(model: Model) -> Model:
    recurrent = [module for module in model.modules() if isinstance(module, Recurrent)]
    for module in recurrent:
        module.forward = torch.compiler.disable(module.forward)  # type: ignore[method-assign, no-untyped-call]
    if recurrent:
        # torch.compile breaks its graph at these, and after a break in nn.Sequential's loop it compiles
        # nothing. Written out line by line, as a script's forward() is, the other layers are compiled.
        model.layers = fx.GraphModule(model.layers, _Tracer().trace(model.layers))
    return model


def compiled(function: Callable[..., Any], options: Options, extra: Json) -> Callable[..., Any]:
    """`extra` has more of Inductor's options."""
    from torch._inductor import config, list_mode_options

    # Otherwise a second batch size would be compiled with dynamic shapes, for the first to use too.
    torch._dynamo.config.automatic_dynamic_shapes = False
    # Dynamo reads this one too, and sees none of the options.
    config.freezing = options.freezing
    chosen = dict(list_mode_options(options.compile_mode))
    if options.reduce_overhead:
        chosen |= list_mode_options("reduce-overhead")
    if options.max_autotune:
        chosen |= list_mode_options("max-autotune-no-cudagraphs")
    if options.freezing:
        chosen["freezing"] = True
    if options.rand_dropout:
        # ATen's generator is faster on a CPU than Inductor's own.
        chosen["fallback_random"] = True
    if options.recompute_masks:
        from .masks import RecomputeMasks

        chosen["joint_custom_post_pass"] = RecomputeMasks()
    return torch.compile(function, options=chosen | extra)
