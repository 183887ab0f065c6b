"""What the machine can do: its rate on one large matrix product, and the FLOPs that a step needs."""

from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from ..environments import PLUMB_ALONE
from ..variants import Variant
from . import timing
from .inputs import Inputs, Model
from .launcher import Launcher
from .stacks import built_in_stack

WINDOWS = 3


def _square_product(inputs: Inputs, side: int) -> Model:
    values = np.random.default_rng(0).standard_normal((side, side), dtype=np.float32)
    layers = [{"type": "linear", "features": side, "bias": False}]
    return inputs.write_model(
        "gemm",
        {"input": [side], "layers": layers, "loss": "mse"},
        inputs.write_tensors("gemm-weights", {"0.weight": values / np.float32(side)}),
        [inputs.write_tensors("gemm-batch", {"input": values, "target": values})],
    )


def measure_ceiling(
    launcher: Launcher, plumb: Path, inputs: Inputs, window_seconds: float
) -> tuple[float | None, float | None]:
    """A step's FLOPs, and the best GFLOP/s of Plumb's GEMM and the library's. None if both only emulate."""
    side = 8192 if launcher.device != "cpu" else 1024 if launcher.threads <= 4 else 4096
    product = _square_product(inputs, side)
    flops, rates = None, []
    for stack in PLUMB_ALONE:
        runner, greeting = launcher.start(built_in_stack(stack, plumb).command, Variant("ceiling"))
        with closing(runner):
            flops = flops or runner.load(inputs.timed, {}).flops
            if greeting.emulated:
                continue
            runner.load(product, {})
            request = partial(runner.infer, rows=side, wait_each=False)
            request(1)
            # On a GPU, reading one result takes longer than making many.
            steps = max(timing.steps_for(request, window_seconds / 2), 1 if launcher.device == "cpu" else 20)
            rates += [2e-9 * side**3 * steps / request(steps).seconds for _ in range(WINDOWS)]
    return flops, max(rates, default=None)
