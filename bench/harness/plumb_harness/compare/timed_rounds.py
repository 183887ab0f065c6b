"""Times the steps of one cell.

In each round, every benchmark gets a fresh process. Those that fit in memory together are a group, and take
turns window by window. With three benchmarks, of which two fit, a round goes A B B A C C.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ..arguments import is_plumbs_device
from ..errors import StackError
from .benchmark import Benchmark
from .ceiling import measure_ceiling
from .inputs import Inputs
from .plan import Plan
from .suite import Suite, peak_bytes, rotated


def time_rounds(suite: Suite, plan: Plan, inputs: Inputs) -> None:
    rounds = plan.rules.processes
    if "latency" in plan.inference_kinds and inputs.least_rows > 1:
        suite.tell("latency is not measured, since the imported graph takes no single row")
    for index in range(rounds):
        suite.tell(f"timing, process {index + 1} of {rounds}")
        if is_plumbs_device(plan.device) and suite.remaining():
            _update_ceiling(suite, plan, inputs)
        order = rotated(suite.benchmarks, index, rounds)
        for group in _start_groups(suite, plan, inputs, order, is_first_round=index == 0):
            _time_training(suite, plan, group)
            _time_inference(suite, plan, inputs, group)
            if index == 0:
                suite.one_by_one(group, partial(Benchmark.check_drained, least_rows=inputs.least_rows))
            for benchmark in group:
                benchmark.stop()


def _update_ceiling(suite: Suite, plan: Plan, inputs: Inputs) -> None:
    """Keeps the best rate of all rounds, since one may fall in a slow moment."""
    try:
        flops, rate = measure_ceiling(suite.launcher, plan.plumb, inputs, plan.rules.window_seconds)
    except StackError as error:
        suite.tell(f"the GEMM ceiling was not measured: {error}")
        return
    for result in (benchmark.result for benchmark in suite.benchmarks):
        result.flops = flops
        result.ceiling_gflops = rate and max(rate, result.ceiling_gflops or 0)


def _start_groups(
    suite: Suite, plan: Plan, inputs: Inputs, order: Sequence[Benchmark], is_first_round: bool
) -> Iterator[list[Benchmark]]:
    """Starts each group's runners as it is asked for, so the caller must stop one group before the next.

    The first round starts them one by one, to time that and to learn what memory each takes. Later rounds
    know the groups beforehand, and start a whole one in parallel.
    """
    budget = suite.memory_budget(plan.plumb)
    start = partial(Benchmark.start, model=inputs.timed, timed=is_first_round or suite.workers == 1)
    group: list[Benchmark] = []
    for benchmark in order:
        if is_first_round:
            suite.attempt(start, benchmark)
        if benchmark.result.ok:
            group.append(benchmark)
        if peak_bytes(group) >= budget or benchmark is order[-1]:
            if not is_first_round:
                suite.in_parallel(group, start)
            yield group
            group = []


def _time_training(suite: Suite, plan: Plan, group: Sequence[Benchmark]) -> None:
    windows = plan.rules.windows
    suite.one_by_one(group, Benchmark.warm_up)
    for window in range(windows):
        suite.one_by_one(rotated(group, window, windows), Benchmark.time_training)
    suite.one_by_one(group, Benchmark.finish_training)


def _time_inference(suite: Suite, plan: Plan, inputs: Inputs, group: Sequence[Benchmark]) -> None:
    for kind in plan.inference_kinds:
        if kind == "latency" and inputs.least_rows > 1:
            continue
        suite.in_parallel(group, partial(Benchmark.compile_inference, kind=kind))
        suite.one_by_one(group, partial(Benchmark.time_inference, kind=kind, inputs=inputs))
