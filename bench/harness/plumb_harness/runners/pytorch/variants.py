"""Ways to run the same training step, and the trial that picks the fastest."""

import itertools
import math
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .training import Batch, Trainer

WARM_UP_STEPS = 3
TRIAL_STEPS = 24


class Window(NamedTuple):
    seconds: float
    loss: float
    skipped_steps: int


class Loop:
    """Goes round one step for each batch. A step enqueues its work, and returns its loss."""

    def __init__(self, trainer: Trainer, steps: Sequence[Callable[[], Tensor]]) -> None:
        self._trainer = trainer
        self._steps = itertools.cycle(steps)

    def time(self, steps: int) -> Window:
        scale = self._trainer.loss_scale()
        self._wait()
        start = time.perf_counter()
        for step in itertools.islice(self._steps, steps):
            loss = step()
            self._trainer.advance_schedule()
        self._wait()
        seconds = time.perf_counter() - start
        # Counted from the scale, which only ever halves, so that counting adds no kernel to the step.
        after = self._trainer.loss_scale()
        return Window(seconds, loss.item(), round(math.log2(scale / after)) if after else steps)

    def _wait(self) -> None:
        if self._trainer.device.type == "cuda":
            torch.cuda.synchronize()


def eager(trainer: Trainer, batches: Sequence[Batch]) -> Loop:
    return Loop(trainer, [partial(trainer.step, batch) for batch in batches])


def _warm_up(trainer: Trainer, batch: Batch) -> None:
    """Compiles, tunes and makes the optimiser's state, none of which a capture allows."""
    for _ in range(WARM_UP_STEPS):
        trainer.step(batch)
    # A step that waits for the device is found here, since a capture that fails can spoil later ones.
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def _replay(graph: torch.cuda.CUDAGraph, loss: Tensor) -> Tensor:
    graph.replay()
    return loss


def graphed(trainer: Trainer, batches: Sequence[Batch]) -> Loop:
    """A graph for each batch, which spares a copy. They share memory, since none reads another's results."""
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()  # type: ignore[no-untyped-call]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        _warm_up(trainer, batches[0])
    steps = []
    for batch in batches:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool, stream=stream):
            loss = trainer.step(batch)
        steps.append(partial(_replay, graph, loss))
    return Loop(trainer, steps)


def compiled_and_graphed(trainer: Trainer, batches: Sequence[Batch]) -> Loop:
    trainer.forward = torch.compile(trainer.forward, dynamic=False)
    return graphed(trainer, batches)


Variant = Callable[[Trainer, Sequence[Batch]], Loop]

GPU_VARIANTS: dict[str, Variant] = {
    "eager": eager,
    "CUDA graph": graphed,
    "torch.compile in a CUDA graph": compiled_and_graphed,
}


def fastest(
    variants: Mapping[str, Variant], new_trainer: Callable[[], Trainer], batches: Sequence[Batch]
) -> tuple[Loop, str]:
    """The winner of a short trial, and its name with how each variant fared."""
    timed, outcomes = [], []
    for name, variant in variants.items():
        try:
            loop = variant(new_trainer(), batches)
            loop.time(len(batches))
            seconds, loss, skipped = loop.time(TRIAL_STEPS)
            if not math.isfinite(loss) or skipped == TRIAL_STEPS:
                raise ArithmeticError("the loss or its gradient is not finite")
        except Exception as error:
            traceback.print_exc()
            outcomes.append(f"{name} failed: {(str(error).strip() or repr(error)).splitlines()[0][:200]}")
        else:
            timed.append((seconds, name, loop))
            outcomes.append(f"{name} {1000 * seconds / TRIAL_STEPS:.3g} ms")
    if not timed:
        raise RuntimeError("; ".join(outcomes))
    _, name, loop = min(timed)
    return loop, f"{name} (tried: {'; '.join(outcomes)})"
