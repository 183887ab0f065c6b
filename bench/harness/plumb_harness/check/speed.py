"""Sets the results of `plumb compare` against the speed targets."""

from pathlib import Path

from ..reports.notes import lacks_interval
from ..results import Result
from ..results_file import RESULTS, read_results
from .outcomes import Status, Verdict, by_exit_status

# Launches bound these. The others spend their time in cuDNN on both sides.
SMALL_WORKLOADS = ("mlp-mnist", "mlp-simple", "mlp-complex", "cnn-mnist", "cnn-simple", "lstm-simple")
# How many times as fast as each of PyTorch's steps Plumb's should be, on an H100.
SMALL_TARGETS = {"default": 5.0, "best": 1.3}
OTHER_TARGETS = {"best": 1.0}


def _milliseconds(result: Result) -> float:
    step = result.measured("step_ms")
    assert step
    return step.median


def _against(name: str, theirs: Result, plumb: Result, on_gpu: bool) -> str:
    ratio = _milliseconds(theirs) / _milliseconds(plumb)
    figure = f"{ratio:.2f}× as fast as PyTorch's {name}, {_milliseconds(theirs):.4g} ms"
    target = (SMALL_TARGETS if plumb.workload in SMALL_WORKLOADS else OTHER_TARGETS).get(name)
    if target and on_gpu:
        figure += f" (H100 target {target:g}×: {'met' if ratio >= target else 'missed'})"
    return figure


def judge_speed(out: Path, exit_status: int, log: str) -> Verdict:
    """A missed target is a figure to report. Only a stack that is wrong or breaks is a failure."""
    if exit_status != 0 and not (out / RESULTS).exists():
        return by_exit_status(exit_status, log)
    comparison = read_results(out)
    if faults := [result for result in comparison.results if not result.ok]:
        broken = any(result.status != "unavailable" for result in faults)
        reasons = "; ".join(f"{result.label} {result.status}: {result.reason}" for result in faults)
        return Status.FAILED if broken else Status.SKIPPED, reasons
    if exit_status != 0:
        return by_exit_status(exit_status, log)

    results = {(result.stack, result.setting): result for result in comparison.results}
    plumb = results.pop(("plumb", "tuned"))
    if plumb.emulated:
        return Status.SKIPPED, f"Plumb only emulates {plumb.precision} here, so its time means nothing"
    best, on_gpu = min(results.values(), key=_milliseconds), comparison.runs[0].device != "cpu"
    opponents = {"default": results.get(("torch", "default")), "best": best}
    figures = [f"Plumb {_milliseconds(plumb):.4g} ms"]
    figures += [_against(name, theirs, plumb, on_gpu) for name, theirs in opponents.items() if theirs]
    figures.append(f"the best is {best.label}: {best.description}")
    if lacks_interval(plumb):
        figures.append("each ratio is from one process, and has no interval")
    if ("torch-compile", "tuned") not in results:
        figures.append("torch.compile took no part")
    return Status.PASSED, "; ".join(figures)
