"""What a reader must know about one result before believing its time."""

import statistics
from collections.abc import Iterator, Sequence

from ..environments import PLUMB_STACKS
from ..protocol import TRANSLATION
from ..results import Cell, Result
from .ranking import TIMES, Ranking, is_ranked, shows_steps
from .text import counted, percent, times

# Winograd's F(4×4, 3×3) takes a quarter of the direct method's multiplications.
MOST_CEILING_SHARE = 4
FAR_BELOW = 3


def ceiling_flag(result: Result, results: Sequence[Result]) -> str | None:
    """Why its share of the GEMM ceiling is strange, among the results of its cell."""
    share = result.ceiling_share
    if not share or result.emulated:
        return None
    if share > MOST_CEILING_SHARE:
        return f"runs at {times(share)} the GEMM ceiling, more than Winograd's savings could explain"
    others = [
        theirs
        for other in results
        if other.stack not in (result.stack, *PLUMB_STACKS)
        and is_ranked(other)
        and (theirs := other.ceiling_share)
    ]
    if others and share * FAR_BELOW < (usual := statistics.median(others)):
        return (
            f"reaches {percent(share)} of the GEMM ceiling where the other frameworks reach "
            f"{percent(usual)}, so it may be on a slow path"
        )
    return None


def lacks_interval(result: Result) -> bool:
    return any(not found.interval for measure in TIMES if (found := result.measured(measure)))


def failed_variants(result: Result) -> Iterator[str]:
    """One that failed alike in several trials is given once."""
    uses: dict[tuple[str, str], list[str]] = {}
    for use, choice in result.choices.items():
        for variant, found in choice.trial.items():
            if isinstance(found, str):
                uses.setdefault((variant, found), []).append(use)
    for (variant, reason), some in uses.items():
        yield f"the variant “{variant}” failed for {' and '.join(some)}: {reason}"


def notes_on(result: Result, results: Sequence[Result]) -> Iterator[str]:
    if not result.ok:
        yield f"{result.status}: {result.reason}"
    yield from failed_variants(result)
    if not result.ok:
        return
    if result.emulated:
        yield f"only emulates {result.precision} on this device, so its time is no verdict on speed"
    if flag := ceiling_flag(result, results):
        yield flag
    for key, departure in result.departures.items():
        yield departure if key == TRANSLATION else f"departs from PyTorch: {departure}"
    if result.skipped_steps:
        skipped = result.skipped_steps
        yield f"loss scaling skipped {skipped} of the timed steps, which took time but do not count"
    if result.busy_windows:
        yield f"the machine was busy in {counted(result.busy_windows, 'window')} that had to be kept"
    if result.profile_failure:
        yield f"no profile: {result.profile_failure}"


def cell_notes(results: Sequence[Result]) -> list[tuple[str, str]]:
    """Whom each note is about, and the note. One that several share is given once."""
    about: dict[str, list[Result]] = {}
    for result in results:
        for note in notes_on(result, results):
            about.setdefault(note, []).append(result)
    return [(", ".join(named(some, results)), note) for note, some in about.items()]


def detailed_cells(ranking: Ranking) -> dict[Cell, list[Result]]:
    """Those with steps or notes to show."""
    return {
        cell: results
        for cell, results in ranking.cells.items()
        if shows_steps(results) or cell_notes(results)
    }


def named(some: Sequence[Result], results: Sequence[Result]) -> list[str]:
    """A stack goes by its name alone where all its settings in the cell are meant."""
    partly = {result.stack for result in results if result not in some}
    return list(dict.fromkeys(r.label if r.stack in partly else r.stack for r in some))
