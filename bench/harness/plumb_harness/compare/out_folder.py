"""The folder of a comparison: resuming the run that is there, or setting it aside."""

import itertools
from pathlib import Path

from ..arguments import make_out_folder
from ..errors import UsageError
from ..reports.files import REPORT_FILES
from ..results import Comparison, Run
from ..results_file import read_results

RESULTS = "results.json"


def _resumable(path: Path, run: Run) -> Comparison | None:
    try:
        earlier = read_results(path)
    except UsageError:
        return None
    if [(r.plan, r.name, r.hardware, r.finished) for r in earlier.runs] != [(run.plan, run.name, run.hardware, False)]:
        return None
    # Times are compared only within a cell, so one that was cut short is measured again as a whole.
    cells = (results for results in earlier.by_cell().values() if all(r.complete for r in results))
    return Comparison(earlier.runs, [result for results in cells for result in results])


def set_aside(folder: Path) -> Path | None:
    """Moves any earlier results into a numbered folder, which it returns."""
    earlier = [folder / name for name in (RESULTS, *REPORT_FILES) if (folder / name).exists()]
    if not earlier:
        return None
    place = next(p for number in itertools.count(1) if not (p := folder / f"earlier/{number}").exists())
    place.mkdir(parents=True)
    for file in earlier:
        file.rename(place / file.name)
    return place


def open_out_folder(folder: Path, run: Run, fresh: bool) -> tuple[Comparison, str | None]:
    """The comparison to go on with, and what the user should be told of it."""
    make_out_folder(folder)
    if not fresh and (resumed := _resumable(folder / RESULTS, run)):
        return resumed, f"resuming the run of {resumed.runs[0].started}; --fresh starts again"
    place = set_aside(folder)
    return Comparison([run]), f"the earlier results are now in {place}" if place else None
