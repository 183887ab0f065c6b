"""A comparison in words, the same for the terminal and the HTML report."""

from collections.abc import Sequence

from .results import Comparison, Result
from .stacks import is_plumb

# Repeats on a quiet machine differ by nearly this much.
TIE_RATIO = 1.1


def milliseconds(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _fastest(results: Sequence[Result]) -> Result | None:
    return min((result for result in results if result.ok), key=lambda result: result.median_ms, default=None)


def answer(results: Sequence[Result]) -> str:
    """One workload in a sentence: Plumb against the best of the rest."""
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
    best = _fastest(results)
    if not (best and result.ok):
        return result.status
    ties = [other for other in results if other.ok and other.median_ms < TIE_RATIO * best.median_ms]
    if result not in ties:
        return f"{result.median_ms / best.median_ms:.2f}× slower"
    return "tie" if len(ties) > 1 else "fastest"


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
    return f"{comparison.hardware['processor']}, {threads}, fp32"
