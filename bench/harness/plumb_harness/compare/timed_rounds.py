"""Times the steps of one cell.

In each round, every benchmark gets a fresh process. Those that fit in memory together are a group, and take
turns window by window. With three benchmarks, of which two fit, a round goes A B B A C C.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..arguments import is_plumbs_device
from ..errors import StackError
from .benchmark import Benchmark
from .binary import available_memory
from .ceiling import measure_ceiling
from .gains import measure_gains
from .inputs import Inputs
from .plan import Plan
from .profiles import LayerSizes, find_layer_sizes, profile_of
from .suite import Suite, peak_bytes, rotated
from .timing import STEP_ALONE, Timed


def kinds_to_time(plan: Plan, inputs: Inputs) -> dict[str, Timed]:
    kinds = dict(STEP_ALONE)
    for kind in plan.inference_kinds:
        rows = 1 if kind == "latency" else inputs.workload["batch"]
        if rows >= inputs.least_rows:
            kinds[kind] = Timed(rows, kind == "latency", inputs.outputs_per_row)
    return kinds


def time_rounds(suite: Suite, plan: Plan, inputs: Inputs) -> None:
    rounds = plan.rules.processes
    passes = {kind: timed for kind, timed in kinds_to_time(plan, inputs).items() if timed.rows}
    if len(passes) < len(plan.inference_kinds):
        suite.tell("latency is not measured, since the imported graph takes no single row")
    for index in range(rounds):
        suite.tell(f"timing, process {index + 1} of {rounds}")
        if is_plumbs_device(plan.device) and suite.remaining():
            _update_ceiling(suite, plan, inputs)
        order = rotated(suite.benchmarks, index, rounds)
        for group in _start_groups(suite, plan, inputs, order, is_first_round=index == 0):
            _time_training(suite, plan, group)
            if index == 0:
                # On rows that have to be compiled for anyway, if any have.
                rows = min((timed.rows for timed in passes.values() if timed.rows), default=inputs.least_rows)
                suite.in_parallel(group, partial(Benchmark.compile_prediction, rows=rows))
                suite.one_by_one(group, partial(Benchmark.check_drained, rows=rows))
            for _ in range(plan.rules.windows if plan.profiles else 0):
                suite.one_by_one(group, Benchmark.take_profile)
            _time_inference(suite, inputs, passes, group)
            for benchmark in group:
                benchmark.stop()


def explain(suite: Suite, plan: Plan, inputs: Inputs) -> None:
    """After the rounds: each stack's profile, and what each change of a tuned one gains."""
    sizes = LayerSizes()
    if is_plumbs_device(plan.device) and suite.remaining():
        try:
            sizes = find_layer_sizes(suite.launcher, plan.plumb, inputs.timed)
        except StackError as error:
            suite.tell(f"the layers' FLOPs and weights were not counted: {error}")
    for benchmark in suite.remaining():
        result = benchmark.result
        if not result.profile_failure and (step := result.measured("step_ms")):
            result.profile = profile_of(benchmark.profile_turns, step.median, sizes)
    _measure_gains(suite, plan, inputs)


def _measure_gains(suite: Suite, plan: Plan, inputs: Inputs) -> None:
    """Each stack keeps two processes. A GPU that cannot hold both says so, but a host would kill one."""
    free = available_memory(plan.plumb)
    tuned = []
    for benchmark in (benchmark for benchmark in suite.remaining() if benchmark.result.changes):
        if 2 * benchmark.peak_bytes < free:
            tuned.append(benchmark)
        else:
            for change in benchmark.result.changes:
                change.failure = "two processes of this stack do not fit in the free memory"
    if tuned:
        suite.tell("timing each tuned stack without each of its changes")
        fits = 2 * suite.workers * max(one.peak_bytes for one in tuned) < suite.memory_budget(plan.plumb)
        (suite.in_parallel if fits else suite.one_by_one)(
            tuned, lambda one: measure_gains(one.tuning, inputs.timed, plan.rules.window_seconds)
        )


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


def _time_inference(
    suite: Suite, inputs: Inputs, passes: Mapping[str, Timed], group: Sequence[Benchmark]
) -> None:
    for kind, timed in passes.items():
        suite.in_parallel(
            group, partial(Benchmark.compile_inference, kind=kind, timed=timed, model=inputs.timed)
        )
        suite.one_by_one(group, partial(Benchmark.time_inference, kind=kind, timed=timed))
