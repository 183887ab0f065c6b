"""A comparison in words, the same for the terminal and the HTML report."""

from collections.abc import Sequence

from .results import Comparison, Result
from .stacks import is_plumb

# Repeats on a quiet machine differ by nearly this much.
TIE_RATIO = 1.1


def milliseconds(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _ranked(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.ok and not result.emulated]


def _fastest(results: Sequence[Result]) -> Result | None:
    return min(_ranked(results), key=lambda result: result.median_ms, default=None)


def answer(results: Sequence[Result]) -> str:
    """One workload in a sentence: Plumb against the best of the rest."""
    if emulated := next((result for result in results if result.emulated), None):
        return f"no verdict on speed, since Plumb only emulates {emulated.precision} on this device."
    ours = [result for result in results if is_plumb(result.stack)]
    subject = next((result for result in ours if result.ok), None) or _fastest(results)
    if not subject:
        return "nothing was timed."
    others = [result for result in results if result is not subject]
    rival = _fastest([result for result in others if not is_plumb(result.stack)]) or _fastest(others)
    if not rival:
        return f"{subject.label} takes {milliseconds(subject.median_ms)} ms a step."

    fast, slow = sorted((subject, rival), key=lambda result: result.median_ms)
    ratio = slow.median_ms / fast.median_ms
    verdict = "ties with" if ratio < TIE_RATIO else f"is {ratio:.2f}× as fast as"
    times = f"{milliseconds(fast.median_ms)} against {milliseconds(slow.median_ms)} ms a step"
    return f"{fast.label} {verdict} {slow.label}, {times}."


def standing(result: Result, results: Sequence[Result]) -> str:
    """Where a result stands among those of its workload."""
    if result.ok and result.emulated:
        return "emulated"
    best = _fastest(results)
    if not (best and result.ok):
        return result.status
    ties = [other for other in _ranked(results) if other.median_ms < TIE_RATIO * best.median_ms]
    if result not in ties:
        return f"{result.median_ms / best.median_ms:.2f}× slower"
    return "tie" if len(ties) > 1 else "fastest"


def skips(result: Result) -> str:
    return f"loss scaling skipped {result.skipped_steps} of the timed steps, which took time but do not count"


def assurance(comparison: Comparison) -> str:
    """What the reader may assume about the stacks that were timed."""
    timed = [result for result in comparison.results if result.ok]
    if not timed:
        return "No stack got as far as timing."
    if all(result.checked for result in timed):
        return "Every timed stack matched PyTorch in float64 on outputs, gradients and first losses."
    return "Nothing was checked: the float64 reference needs PyTorch, which this Python lacks."


def conditions(comparison: Comparison) -> str:
    threads = f"{comparison.threads} thread{'' if comparison.threads == 1 else 's'}"
    processor = f"{comparison.hardware['processor']}, {threads}"
    # A GPU's description goes on, after its name, with the versions of its libraries.
    gpu = comparison.device_description.partition(" (")[0]
    return f"{processor if comparison.device == 'cpu' else gpu}, {comparison.precision}"
