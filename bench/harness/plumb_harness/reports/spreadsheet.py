"""results.csv: a row for each result."""

import csv
import io
from collections.abc import Iterator, Sequence

from ..estimates import Estimate
from ..results import MEASURES, Cell, Result
from .ranking import Ranking, standing
from .text import printable

_FIRST = (*Cell._fields, "stack", "setting", "status")
_LAST = (
    *("ceiling_share", "flops", "ceiling_gflops", "checked", "complete", "emulated"),
    *("skipped_steps", "repeated_windows", "busy_windows", "variant", "description", "reason"),
)
_ESTIMATES = (*MEASURES, "inference_samples_per_s")


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _row(result: Result, results: Sequence[Result]) -> Iterator[object]:
    yield from (getattr(result, name) for name in _FIRST)
    yield standing(result, results)
    for estimate in (*map(result.measured, MEASURES), result.rate("inference_ms")):
        yield from estimate or [None] * len(Estimate._fields)
    yield from (getattr(result, name) for name in _LAST)
    yield " ".join(result.departures.values())


def spreadsheet(rankings: Sequence[Ranking]) -> str:
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would find a formula inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    estimates = (f"{name}{part}" for name in _ESTIMATES for part in ("", "_low", "_high"))
    writer.writerow([*_FIRST, "standing", *estimates, *_LAST, "departures"])
    for ranking in rankings:
        for results in ranking.cells.values():
            writer.writerows(map(_inert, _row(result, results)) for result in results)
    return text.getvalue()
