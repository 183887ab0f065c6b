"""A run in words, the same for every report."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ..environments import PLUMB_STACKS
from ..estimates import TIE_RATIO, Estimate, is_close, outcome
from ..protocol import TRANSLATION
from ..results import Result
from . import costs, profiles
from .notes import FAR_BELOW, MOST_CEILING_SHARE, ceiling_flag, failed_variants, lacks_interval, named
from .quality import quality_verdicts
from .ranking import (
    TIMES,
    Headline,
    Ranking,
    by_precision,
    headline,
    is_ranked,
    median,
    pairs,
    shows_steps,
    ties_by_noise,
)
from .text import counted, number, times

ONE_PROCESS = "Timed in one process, too few for an interval or a verdict (use --processes 3)"

_STEP_METHOD = (
    "The stacks took turns at windows of steps, in fresh processes, from the same weights, on the same "
    "batches and with the same threads and cores. A window in which the machine was busy was taken again.",
    "A figure is the median over windows. Its 95% interval is Student's t interval, on the logarithm of each "
    "process's median; one process gives none. A ratio's interval pairs the processes of each round, which "
    f"cancels the machine's drift. Two times tie if they are within {TIE_RATIO - 1:.0%} or the interval of "
    "their ratio includes 1.",
    "The default setting is what a user gets out of the box. The tuned one is the variant that was quickest "
    "in a short trial, and inference and latency may each run another. Stacks are compared in their faster "
    "setting, and only within a cell: one workload, precision, batch size and thread count. Results that are "
    "mismatched, emulated or incomplete are not ranked.",
    "Plumb makes this report and is one of its stacks. It is set against the framework that took the least "
    "time in each cell, as a geometric mean over the cells of one precision. Where Plumb is not ranked, the "
    "leading stack is set against the rest in the same way.",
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
    found = outcome(lead)
    if not found:
        return f"{theirs} took {times(lead.median)} the time of {ours}"
    if found == "tie":
        return f"{ours} {'ties with' if is_close(lead.median) else 'cannot be told apart from'} {theirs}"
    if found == "faster":
        return f"{ours} is {times(lead.median)} as fast as {theirs}"
    return f"{theirs} is {times(1 / lead.median)} as fast as {ours}"


def _ending(lead: Estimate) -> str:
    return "." if lead.interval else "; one process gives no verdict."


def cell_answer(results: Sequence[Result]) -> str:
    """One cell in a sentence: Plumb, or else the fastest stack, against the fastest other."""
    if not (ranked := list(filter(is_ranked, results))):
        return "Nothing is ranked." if any(result.ok for result in results) else "Nothing was timed."
    if not (found := headline({ranked[0].cell: ranked})):
        best = min(ranked, key=median)
        return f"{best.label} takes {number(median(best))} ms a step."
    ((ours, theirs, lead),) = found.pairs.values()
    first, second = (ours, theirs) if outcome(lead) in ("faster", "tie") else (theirs, ours)
    both = f"{number(median(first))} against {number(median(second))} ms a step"
    return f"{_verdict(ours.label, theirs.label, lead)}, {both}{_ending(lead)}"


def answer(ranking: Ranking, found: Headline) -> str:
    """One precision of a run in a sentence."""
    (cell, pair), *more = found.pairs.items()
    if not more:
        case = f"{ranking.names[cell]}: " if len(ranking.cells) > 1 else ""
        return case + cell_answer(ranking.cells[cell])
    ranked = {result.stack for cell in found.pairs for result in filter(is_ranked, ranking.cells[cell])}
    other = pair.theirs.stack if len(ranked) == 2 else "the fastest other stack in each cell"
    verdict = _verdict(found.subject, other, found.lead)
    over = f"as a geometric mean over {len(found.pairs)} cells"
    return f"In {found.precision} training, {verdict}, {over}{_ending(found.lead)}"


def _step_answers(ranking: Ranking) -> list[str]:
    if ranking.headlines:
        return [answer(ranking, found) for found in ranking.headlines]
    if len(ranking.cells) > 1 and any(map(is_ranked, ranking.results)):
        return ["No other stack is ranked beside the leading one."]
    return [cell_answer(ranking.results)]


def answers(ranking: Ranking) -> list[str]:
    """On the steps, and on the whole runs. There is at least one."""
    return [*(_step_answers(ranking) if shows_steps(ranking.results) else []), *costs.answers(ranking)]


def reasons(ranking: Ranking) -> list[str]:
    """Where the gaps are, if the run is one cell with profiles. Several cells would crowd the summary."""
    breakdown = profiles.by_stack(ranking.results) if len(ranking.cells) == 1 else None
    return breakdown.sentences() if breakdown else []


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


def slower_cases(ranking: Ranking, found: Headline) -> Iterator[tuple[str, str]]:
    """Every cell and measure in which Plumb is slower than another stack. No framework is singled out so."""
    cells = by_precision(ranking.cells)[found.precision] if found.subject in PLUMB_STACKS else {}
    for measure, activity in TIMES.items():
        for cell, results in cells.items():
            behind = [
                f"{times(1 / pair.lead.median)} slower than {pair.theirs.label}"
                for pair in pairs(results, found.subject, measure)
                if outcome(pair.lead) == "slower"
            ]
            if behind:
                yield f"{ranking.names[cell]}, {activity}", ", ".join(behind)


def slower_title(found: Headline) -> str:
    return f"Where {found.subject} is slower in {found.precision}"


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


def _has_caution(sentence: str, result: Result) -> bool:
    return sentence in result.cautions


def cautions(ranking: Ranking) -> Iterator[str]:
    """What the answer leaves out or rests on. Each cell's notes have the particulars."""
    if not ranking.run.finished:
        yield "This run is unfinished: it was stopped, or is still going."
    tuned = {*PLUMB_STACKS, *(result.stack for result in ranking.results if result.setting == "tuned")}
    ranked = list(filter(is_ranked, ranking.results))
    if ranked and all(map(lacks_interval, ranked)):
        yield f"{ONE_PROCESS}."
    elif where := _where(ranking, lambda r: is_ranked(r) and lacks_interval(r)):
        yield f"{ONE_PROCESS}: {where}."
    kinds: dict[str, Callable[[Result], object]] = {
        "Mismatched, so not ranked": lambda r: r.status == "mismatch",
        "Failed": lambda r: r.status == "failed",
        "Unavailable": lambda r: r.status == "unavailable",
        "Incomplete, so not ranked": lambda r: r.ok and not r.complete,
        "Emulated precision, so no verdict on speed": lambda r: r.ok and r.emulated,
        "Run only in the default setting, which may be slow": lambda r: r.ok and r.stack not in tuned,
        "A variant failed, so tuning may fall short": lambda r: r.ok and any(failed_variants(r)),
        "Strangely far from the GEMM ceiling": lambda r: ceiling_flag(r, ranking.cells[r.cell]),
        "Departs from PyTorch's mathematics": lambda r: r.ok and r.departures.keys() - {TRANSLATION},
        "A translation of the imported graph": lambda r: r.ok and TRANSLATION in r.departures,
        "Timed in part on a busy machine": lambda r: r.ok and r.busy_windows,
        "Too noisy to tell from the least time (use more --processes)": lambda r: ties_by_noise(
            r, ranking.cells[r.cell]
        ),
        "One whole run, too few for a verdict (use more --seeds)": costs.has_one_run,
    }
    for kind, concerns in kinds.items():
        if where := _where(ranking, concerns):
            yield f"{kind}: {where}."
    for sentence in dict.fromkeys(sentence for result in ranking.results for sentence in result.cautions):
        yield f"{_where(ranking, partial(_has_caution, sentence))}: {sentence}"
