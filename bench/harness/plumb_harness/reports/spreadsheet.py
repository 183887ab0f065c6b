"""results.csv: a row for each result."""

import csv
import io
from collections.abc import Iterator, Sequence
from statistics import fmean

from ..estimates import Estimate
from ..results import INFERENCE_KINDS, MEASURES, Cell, Result
from .frontier import standings
from .notes import lacks_interval, notes_on
from .quality import last_shared_scores
from .ranking import Ranking, standing
from .summary import ONE_PROCESS
from .text import printable

_FIRST = (*Cell._fields, "stack", "setting", "status")
_LAST = (
    *("ceiling_share", "flops", "ceiling_gflops", "checked", "complete", "emulated"),
    *("skipped_steps", "repeated_windows", "busy_windows", "variant", "description", "reason"),
)
_ESTIMATES = (*MEASURES, "inference_samples_per_s")
_TO_TARGET = (
    *("seconds", "seconds_low", "seconds_high", "train_seconds", "epochs", "runs", "reached", "cost"),
    *("joules", "joules_per_sample", "mean_watts", "idle_watts", "energy_delay"),
)
_WHOLE_RUNS = (
    *(f"to_target_{name}" for name in (*_TO_TARGET, "metered", "reasons", "standing")),
    *("final_epochs", "final_test_loss", "final_test_accuracy"),
)


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _cautions(result: Result, results: Sequence[Result]) -> Iterator[str]:
    if lacks_interval(result):
        yield ONE_PROCESS
    yield from (*notes_on(result, results), *result.cautions)


def _row(result: Result, results: Sequence[Result]) -> Iterator[object]:
    yield from (getattr(result, name) for name in _FIRST)
    yield "; ".join(_cautions(result, results))
    yield standing(result, results)
    for estimate in (*map(result.measured, MEASURES), result.rate("inference_ms")):
        yield from estimate or [None] * len(Estimate._fields)
    yield from (getattr(result, name) for name in _LAST)
    yield " ".join(result.departures.values())
    yield from (result.choices[kind].variant if kind in result.choices else "" for kind in INFERENCE_KINDS)


def _whole_runs(result: Result, standing: str) -> Iterator[object]:
    found, training = result.to_target, result.training
    yield from (getattr(found, name) for name in _TO_TARGET)
    yield from (", ".join(found.metered), "; ".join(dict.fromkeys(found.reasons.values())), standing)
    scores = last_shared_scores(training) if training and standing else []
    for name in ("epochs", "test_loss", "test_accuracy"):
        values = [getattr(score, name) for score in scores]
        yield fmean(values) if values and None not in values else None


def spreadsheet(rankings: Sequence[Ranking]) -> str:
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would find a formula inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    estimates = (f"{name}{part}" for name in _ESTIMATES for part in ("", "_low", "_high"))
    variants = (f"{kind}_variant" for kind in INFERENCE_KINDS)
    writer.writerow(
        [*_FIRST, "cautions", "standing", *estimates, *_LAST, "departures", *variants, *_WHOLE_RUNS]
    )
    frontier_standings = standings(rankings)
    for ranking in rankings:
        for results in ranking.cells.values():
            for result in results:
                row = [*_row(result, results), *_whole_runs(result, frontier_standings.get(id(result), ""))]
                writer.writerow(map(_inert, row))
    return text.getvalue()
