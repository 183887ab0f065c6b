"""Results that no stack produced, for the tests of what stores and shows them."""

from plumb_harness.protocol import PHASES
from plumb_harness.results import Comparison, LayerTime, Result, Run
from plumb_harness.results_training import DataFacts, Goal, Score, SeedRun, Training

HARDWARE = {"processor": "Test CPU", "logical_cores": 2, "memory_bytes": 8 << 30, "system": "Linux"}


def around(value, spread=0.01):
    """Three processes of three windows, whose median is the value."""
    return [[value * (1 + spread * (p + w)) for w in (-1, 0, 1)] for p in (-1, 0, 1)]


def once(stack, ms, **fields):
    """Timed in one process."""
    return result(stack, ms, samples={"step_ms": around(ms)[1:2]}, **fields)


def result(stack, ms, setting="tuned", workload="w", spread=0.01, **fields):
    """It has failed if there is no time."""
    cell = {"run": "here", "workload": workload, "precision": "fp32", "batch": 8, "threads": 2}
    outcome = (
        {"samples": {"step_ms": around(ms, spread)}} if ms else {"status": "failed", "reason": "crashed"}
    )
    return Result(
        stack=stack, setting=setting, **cell | {"checked": True, "complete": True} | outcome | fields
    )


def profiled(stack, layers, flops=0, **fields):
    """From each layer's forward, backward and update times. Its step is their sum."""
    rows = [
        LayerTime(layer, phase, ms, 0 if phase == "update" else flops)
        for layer, times in layers.items()
        for phase, ms in zip(PHASES, times, strict=False)
    ]
    return result(stack, sum(row.ms for row in rows), profile=rows, **fields)


def trained(stack, seconds, accuracies=None, watts=None, metered=("CPU",), meter_reason="", **fields):
    """A run of two epochs for each of `seconds`, towards 80%. One whose accuracy is None diverges."""
    runs = []
    for seed, (time, accuracy) in enumerate(zip(seconds, accuracies or [0.9] * len(seconds), strict=True), 1):
        steps = [(1, time / 2, 0.5), *([(2, time, accuracy)] if accuracy else [])]
        scores = [Score(epoch, at, 0.9 * at, watts and watts * at, 1, 1, share) for epoch, at, share in steps]
        runs.append(SeedRun(seed, scores, diverged=not accuracy, energy_reason="" if watts else "no meter"))
    training = Training(
        Goal(2, accuracy=0.8), DataFacts("print", 1000, 10_000, []), [r.seed for r in runs], runs
    )
    training.metered, training.meter_reason = list(metered) if watts else [], meter_reason
    training.trace = {"times": [1, 2], "cpu_percent": [90, 100]}
    return result(stack, 1, samples={}, training=training, **fields)


def comparison(*results, name="here", finished=True, hardware=HARDWARE, **fields):
    rules = {"processes": 3, "windows": 3, "window_seconds": 0.25}
    run = Run(name, "plumb compare w", "cpu", "a CPU", hardware, "digest", rules, finished=finished, **fields)
    for each in results:
        each.run = name
    return Comparison([run], list(results))
