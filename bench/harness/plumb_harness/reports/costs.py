"""Whole training runs in words and tables, the same for every report."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..environments import PLUMB_STACKS
from ..estimates import Estimate, outcome
from ..results import Result
from ..results_training import RUNS_TO_TRIM, Goal, ToTarget
from .quality import Trained, last_shared_scores, quality_name, quality_table, quality_text
from .ranking import Ranking
from .tables import Table, without_empty_columns
from .text import counted, number, times

METHOD = (
    "In whole runs, the stacks took turns seed by seed. For each seed all started from the same weights and "
    "took the same batches in the same order. The clock covers gathering the batches, the steps and the "
    "evaluations. Starting, loading the data and compiling come before it for all, as the warm-up.",
    f"A figure is a mean over the seeds, without the fastest and the slowest run if there are {RUNS_TO_TRIM} "
    "or more. A stack that missed the target even once has no time. Quality is compared after equal epochs "
    "by a paired t-test over the seeds, with Holm's correction of p for all of a workload's comparisons. "
    "“Within chance” does not mean equal: the interval, which is not corrected, shows what remains possible.",
)
MOST_EPOCH_COLUMNS = 6


def goal_text(goal: Goal) -> str:
    if goal.accuracy is not None:
        return f"{100 * goal.accuracy:g}% test accuracy"
    return counted(goal.epochs, "epoch") if goal.loss is None else f"a test loss of {goal.loss:g}"


def has_runs(result: Result) -> bool:
    return bool(result.ok and result.training and result.training.runs)


def has_one_run(result: Result) -> bool:
    return bool(result.ok and result.training and len(result.training.runs) == 1)


def is_costed(result: Result) -> bool:
    """Whether its time to the target may be set against another's."""
    return result.complete and not result.emulated and result.to_target.seconds is not None


def _named(results: Sequence[Result]) -> list[Trained]:
    def name(result: Result) -> str:
        settings = {other.setting for other in results if other.stack == result.stack}
        precision = f", {result.precision}" if len({other.precision for other in results}) > 1 else ""
        return (result.label if len(settings) > 1 else result.stack) + precision

    return [Trained(result, result.training, name(result)) for result in results if result.training]


def studies(ranking: Ranking) -> dict[str, list[Trained]]:
    """By title. The cells that differ only in precision stand together."""
    groups: dict[str, list[Result]] = {}
    for result in ranking.results:
        if result.training and has_runs(result):
            case = f"{result.workload} to {goal_text(result.training.goal)}, batch {result.batch}"
            groups.setdefault(f"{case}, {counted(result.threads, 'thread')}", []).append(result)
    return {title: _named(results) for title, results in groups.items()}


class Seconds(NamedTuple):
    """With the range of the runs that count."""

    mean: float
    low: float
    high: float


def seconds_to_target(result: Result) -> Seconds:
    found = result.to_target
    return Seconds(*(value or math.inf for value in (found.seconds, found.seconds_low, found.seconds_high)))


def _against(ours: Result, theirs: Result) -> str:
    a, b = seconds_to_target(ours), seconds_to_target(theirs)
    lead = Estimate(b.mean / a.mean, b.low / a.high, b.high / a.low)
    other = f"{theirs.label} ({number(b.mean)} s)"
    if has_one_run(ours) or has_one_run(theirs):
        return f"beside {other}; one run gives no verdict"
    if outcome(lead) == "tie":
        return f"a tie with {other}"
    if lead.median > 1:
        return f"{times(lead.median)} as fast as {other}"
    return f"{times(1 / lead.median)} slower than {other}"


def _cell_answer(results: Sequence[Result], goal: Goal) -> str:
    """Plumb, or else the fastest stack, against the best of the rest."""
    arrived = sorted((r for r in results if r.to_target.seconds is not None), key=seconds_to_target)
    missed = ", ".join(r.label for r in results if r.training and r.training.missed)
    if not arrived:
        why = "in every run" if missed else "before the comparison was stopped"
        return f"No stack reached {goal_text(goal)} {why}."
    ours = min(arrived, key=lambda result: result.stack not in PLUMB_STACKS)
    verb = "reaches" if goal.has_target else "trains"
    sentence = f"{ours.label} {verb} {goal_text(goal)} in {number(seconds_to_target(ours).mean)} s"
    others = [result for result in filter(is_costed, arrived) if result.stack != ours.stack]
    if ours.emulated:
        sentence += ", emulating the precision"
    elif others and is_costed(ours):
        sentence += f", {_against(ours, min(others, key=lambda result: result.stack in PLUMB_STACKS))}"
    return f"{sentence}." + (f" {missed} missed the target." if missed else "")


def answers(ranking: Ranking) -> Iterator[str]:
    """A sentence for each cell."""
    for cell, results in ranking.cells.items():
        if trained := _named(list(filter(has_runs, results))):
            answer = _cell_answer([each.result for each in trained], trained[0].training.goal)
            yield f"{ranking.names[cell]}: {answer}" if len(ranking.cells) > 1 else answer


def figure(value: float | None) -> str:
    return "" if value is None else number(value)


def _range(found: ToTarget) -> str:
    same = found.seconds_low == found.seconds_high
    return "" if same else f"{figure(found.seconds_low)} to {figure(found.seconds_high)}"


_TIMES: dict[str, Callable[[Trained], str]] = {
    "Reached": lambda each: f"{each.result.to_target.reached} of {len(each.training.runs)}",
    "Seconds": lambda each: "missed" if each.training.missed else figure(each.result.to_target.seconds),
    "Range": lambda each: _range(each.result.to_target),
    "Without evaluation": lambda each: figure(each.result.to_target.train_seconds),
    "Epochs": lambda each: figure(each.result.to_target.epochs),
    "Warm-up s": lambda each: figure(each.training.warm_up_seconds),
    "Cost": lambda each: figure(each.result.to_target.cost),
}
_ENERGIES = {
    "Joules": "joules",
    "Joules a sample": "joules_per_sample",
    "Mean W": "mean_watts",
    "Idle W": "idle_watts",
    "Joules × seconds": "energy_delay",
}


def _times_table(study: Sequence[Trained]) -> Table:
    ordered = sorted(study, key=lambda each: seconds_to_target(each.result))
    rows = [[each.name, *(column(each) for column in _TIMES.values())] for each in ordered]
    return without_empty_columns(Table(["To the target", *_TIMES], rows))


def _energy_table(study: Sequence[Trained]) -> Table:
    rows = [
        [each.name, *(figure(getattr(found, name)) for name in _ENERGIES.values())]
        for each in study
        if (found := each.result.to_target).joules
    ]
    return without_empty_columns(Table(["Energy", *_ENERGIES], rows))


def _quality_at(each: Trained, index: int) -> str:
    scores = [run.scores[index] for run in each.training.runs if index < len(run.scores)]
    if len(scores) == len(each.training.runs):
        return quality_text(scores)
    return "diverged" if any(run.diverged and index >= len(run.scores) for run in each.training.runs) else ""


def _epochs_table(study: Sequence[Trained]) -> Table:
    """The mean quality, as far as all of a stack's runs went."""
    longest = max((run.scores for each in study for run in each.training.runs), key=len)
    ends = (scores[0].epochs for each in study if (scores := last_shared_scores(each.training)))
    furthest = max(ends, default=math.inf)
    count = sum(score.epochs <= furthest for score in longest)
    shown = sorted(range(count - 1, -1, -(math.ceil(count / MOST_EPOCH_COLUMNS) or 1)))
    rows = [[each.name, *(_quality_at(each, index) for index in shown)] for each in study if shown]
    return Table([f"Mean {quality_name(study)}", *(f"Epoch {longest[i].epochs:.3g}" for i in shown)], rows)


def study_tables(study: Sequence[Trained]) -> list[Table]:
    tables = (_times_table(study), _energy_table(study), _epochs_table(study), quality_table(study))
    return [table for table in tables if table.rows]


def _notes_on(each: Trained) -> Iterator[str]:
    training, found = each.training, each.result.to_target
    if found.seconds is None:
        yield found.reasons["seconds"]
    for run in training.runs:
        if run.diverged and run.arrival(training.goal):
            yield f"seed {run.seed} diverged after it had reached the target"
    if found.joules:
        yield f"metered {', '.join(training.metered)}"
        if training.meter_reason:
            yield f"not metered: {training.meter_reason}"
    elif found.seconds is not None:
        yield f"energy was not measured: {found.reasons['joules']}"
    if each.result.price_per_hour is not None:
        yield f"priced at {each.result.price_per_hour:g} an hour"
    if each.result.emulated:
        yield "only emulates the precision, so its time is no verdict on speed"


def study_notes(study: Sequence[Trained]) -> list[tuple[str, str]]:
    """Whom or what each note is about, and the note. One that several share is given once."""
    about: dict[str, list[str]] = {}
    for each in study:
        for note in _notes_on(each):
            about.setdefault(note, []).append(each.name)
    training = study[0].training
    data = f"{training.data.train_samples:,} training and {training.data.test_samples:,} test samples"
    rule = f"at most {counted(training.goal.epochs, 'epoch')}; seeds {', '.join(map(str, training.seeds))}"
    return [
        *(
            ("All" if len(names) == len(study) > 1 else "; ".join(names), note)
            for note, names in about.items()
        ),
        ("Runs", f"{data}; {rule}"),
        *(("Data", notice) for notice in training.data.notices),
    ]
