"""Results that no stack produced, for the tests of what stores and shows them."""

from plumb_harness.results import Comparison, Result, Run

HARDWARE = {"processor": "Test CPU", "logical_cores": 2, "memory_bytes": 8 << 30, "system": "Linux"}


def around(value, spread=0.01):
    """Three processes of three windows, whose median is the value."""
    return [[value * (1 + spread * (p + w)) for w in (-1, 0, 1)] for p in (-1, 0, 1)]


def result(stack, ms, setting="tuned", workload="w", spread=0.01, **fields):
    """It has failed if there is no time."""
    cell = {"run": "here", "workload": workload, "precision": "fp32", "batch": 8, "threads": 2}
    outcome = (
        {"samples": {"step_ms": around(ms, spread)}} if ms else {"status": "failed", "reason": "crashed"}
    )
    return Result(
        stack=stack, setting=setting, **cell | {"checked": True, "complete": True} | outcome | fields
    )


def comparison(*results, name="here", finished=True, hardware=HARDWARE):
    rules = {"processes": 3, "windows": 3, "window_seconds": 0.25}
    run = Run(name, "plumb compare w", "cpu", "a CPU", hardware, "digest", rules, finished=finished)
    for each in results:
        each.run = name
    return Comparison([run], list(results))
