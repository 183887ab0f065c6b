"""A run in words, the same for every report."""

from collections.abc import Callable, Iterator, Sequence

from ..environments import PLUMB_STACKS
from ..estimates import TIE_RATIO, Estimate, is_tie
from ..protocol import TRANSLATION
from ..results import Result
from . import costs
from .notes import FAR_BELOW, MOST_CEILING_SHARE, ceiling_flag, named
from .quality import quality_verdicts
from .ranking import TIMES, Ranking, best_by_stack, median, outcome, pairs, shows_steps
from .text import counted, number, times

_STEP_METHOD = (
    "The stacks took turns at windows of steps, in fresh processes, from the same weights, on the same "
    "batches and with the same threads and cores. A window in which the machine was busy was taken again.",
    "A figure is the median over windows. Its 95% interval comes from resampling processes, then windows. "
    f"Two times tie if they are within {TIE_RATIO - 1:.0%} or the interval of their ratio includes 1.",
    "The default setting is what a user gets out of the box; the tuned one is the winner of a short trial. "
    "Stacks are compared in whichever was faster, and only within a cell: one workload, precision, batch "
    "size and thread count. Results that are mismatched, emulated or incomplete are not ranked.",
    "The GEMM ceiling is the machine's measured rate on one large matrix product. A share of it counts a "
    "step's convolutions and products as if done directly, so Winograd's method can pass 100%. A share is "
    f"flagged (!) above {MOST_CEILING_SHARE:.0%}, which that method cannot explain, or below 1/{FAR_BELOW} "
    "of the median of the other frameworks in its cell.",
)


def method(rankings: Sequence[Ranking]) -> Iterator[str]:
    if any(shows_steps(ranking.results) for ranking in rankings):
        yield from _STEP_METHOD
    if any(map(costs.studies, rankings)):
        yield from costs.METHOD


def _verdict(ours: str, theirs: str, lead: Estimate) -> str:
    if is_tie(lead):
        return f"{ours} ties with {theirs}"
    if lead.median > 1:
        return f"{ours} is {times(lead.median)} as fast as {theirs}"
    return f"{theirs} is {times(1 / lead.median)} as fast as {ours}"


def cell_answer(results: Sequence[Result]) -> str:
    """One cell in a sentence: Plumb, or else the fastest stack, against the best of the rest."""
    best = best_by_stack(results)
    if not best:
        return "Nothing is ranked." if any(result.ok for result in results) else "Nothing was timed."
    subject = next(stack for stack in (*PLUMB_STACKS, *best) if stack in best)
    found = pairs(results, subject)
    if not found:
        return f"{best[subject].label} takes {number(median(best[subject]))} ms a step."
    ours, theirs, lead = min(found, key=lambda pair: pair.theirs.stack in PLUMB_STACKS)
    first, second = (theirs, ours) if outcome(lead) == "loss" else (ours, theirs)
    both = f"{number(median(first))} against {number(median(second))} ms a step"
    return f"{_verdict(ours.label, theirs.label, lead)}, {both}."


def answer(ranking: Ranking) -> str:
    """A run in a sentence."""
    if len(ranking.cells) == 1 or not ranking.subject:
        return cell_answer(ranking.results)
    if not ranking.rivals:
        return f"No other stack is ranked in any cell where {ranking.subject} is."
    frameworks = [rival for rival in ranking.rivals if rival.stack not in PLUMB_STACKS] or ranking.rivals
    stack, cells, lead = frameworks[0]
    rival = f"{stack} (the strongest rival)" if len(frameworks) > 1 else stack
    over = f"as a geometric mean over {len(cells)} cells" if len(cells) > 1 else "in the one cell they share"
    return f"In training, {_verdict(ranking.subject, rival, lead)}, {over}."


def answers(ranking: Ranking) -> list[str]:
    """On the steps, and on the whole runs. There is at least one."""
    return [*([answer(ranking)] if shows_steps(ranking.results) else []), *costs.answers(ranking)]


def quality_answers(ranking: Ranking) -> Iterator[str]:
    studies = costs.studies(ranking)
    for title, study in studies.items():
        for verdict in quality_verdicts(study):
            yield f"{title}: {verdict}" if len(studies) > 1 else verdict


def conditions(ranking: Ranking) -> str:
    def all_or_count(values: set[str], noun: str) -> list[str]:
        return sorted(values) if len(values) <= 2 else [counted(len(values), noun)]

    cells = ranking.cells
    parts = [
        ranking.run.name,
        *all_or_count({cell.workload for cell in cells}, "workload"),
        *all_or_count({cell.precision for cell in cells}, "precision"),
    ]
    if threads := sorted({cell.threads for cell in cells}):
        parts.append(("" if len(threads) == 1 else f"{threads[0]} to ") + counted(threads[-1], "thread"))
    return ", ".join(parts)


def losses(ranking: Ranking) -> Iterator[tuple[str, str]]:
    """Every case that the subject loses, and to whom."""
    for measure, activity in TIMES.items():
        for cell, results in ranking.cells.items():
            lost = [pair for pair in pairs(results, ranking.subject, measure) if outcome(pair.lead) == "loss"]
            if lost:
                to = ", ".join(
                    f"{times(1 / pair.lead.median)} slower than {pair.theirs.label}" for pair in lost
                )
                yield f"{ranking.names[cell]}, {activity}", to


def losses_title(ranking: Ranking) -> str:
    return f"Where {ranking.subject} loses" if any(losses(ranking)) else f"{ranking.subject} loses no case"


def assurance(ranking: Ranking) -> str:
    """What the reader may assume about the stacks that were timed."""
    timed = [result for result in ranking.results if result.ok]
    unchecked = sum(not result.checked for result in timed)
    if not timed:
        return "No stack got as far as timing."
    if not unchecked:
        return "Every timed stack matched PyTorch in float64 on outputs, gradients and first losses."
    which = (
        "Nothing was checked" if unchecked == len(timed) else f"{unchecked} of the results were not checked"
    )
    return f"{which}: the float64 reference needs PyTorch, and the model file of an imported model."


def _where(ranking: Ranking, concerns: Callable[[Result], object]) -> str:
    """The stacks concerned, each with its cell or the number of them."""
    cells: dict[str, list[str]] = {}
    for cell, results in ranking.cells.items():
        for stack in named(list(filter(concerns, results)), results):
            cells.setdefault(stack, []).append(ranking.names[cell])
    if len(ranking.cells) == 1:
        return ", ".join(cells)
    return "; ".join(
        f"{stack} on {names[0]}" if len(names) == 1 else f"{stack} in {len(names)} cells"
        for stack, names in cells.items()
    )


def cautions(ranking: Ranking) -> Iterator[str]:
    """What the answer leaves out or rests on. Each cell's notes have the particulars."""
    if not ranking.run.finished:
        yield "This run is unfinished: it was stopped, or is still going."
    tuned = {*PLUMB_STACKS, *(result.stack for result in ranking.results if result.setting == "tuned")}
    kinds: dict[str, Callable[[Result], object]] = {
        "Mismatched, so not ranked": lambda r: r.status == "mismatch",
        "Failed": lambda r: r.status == "failed",
        "Unavailable": lambda r: r.status == "unavailable",
        "Incomplete, so not ranked": lambda r: r.ok and not r.complete,
        "Emulated precision, so no verdict on speed": lambda r: r.ok and r.emulated,
        "Run only in the default setting, which may be slow": lambda r: r.ok and r.stack not in tuned,
        "Strangely far from the GEMM ceiling": lambda r: ceiling_flag(r, ranking.cells[r.cell]),
        "Departs from PyTorch's mathematics": lambda r: r.ok and r.departures.keys() - {TRANSLATION},
        "A translation of the imported graph": lambda r: r.ok and TRANSLATION in r.departures,
        "Timed in part on a busy machine": lambda r: r.ok and r.busy_windows,
    }
    for kind, concerns in kinds.items():
        if where := _where(ranking, concerns):
            yield f"{kind}: {where}."
