"""Capturing work as CUDA graphs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

# Enqueues work on the device, and returns its result.
Work = Callable[[], Any]

WARM_UP_CALLS = 3


def _warm_up(work: Work) -> None:
    """Compiles, tunes and makes the optimiser's state, none of which a capture allows."""
    for _ in range(WARM_UP_CALLS):
        work()
    # Work that waits for the device is found here, where the error says so.
    torch.cuda.set_sync_debug_mode("error")
    try:
        work()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def _replay(graph: torch.cuda.CUDAGraph, result: Any) -> Any:
    graph.replay()
    return result


def captured(works: Sequence[Work]) -> list[Work]:
    """A graph for each. They share memory, so a result lasts only until the next replay."""
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()  # type: ignore[no-untyped-call]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        _warm_up(works[0])
    replays: list[Work] = []
    for work in works:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool, stream=stream):
            result = work()
        replays.append(partial(_replay, graph, result))
    return replays
