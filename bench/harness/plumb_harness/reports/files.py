"""The files of a comparison's folder."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from ..files import write_atomically
from ..results import Comparison
from ..results_file import COPIES, RESULTS
from .markdown import markdown
from .page import page
from .ranking import rank
from .spreadsheet import spreadsheet

_WRITERS = {"report.html": page, "results.csv": spreadsheet, "results.md": markdown}
REPORT_FILES = tuple(_WRITERS)
_ALL_FILES = (RESULTS, *REPORT_FILES, COPIES)


def write_reports(comparison: Comparison, folder: Path) -> None:
    rankings = rank(comparison)
    for name, write in _WRITERS.items():
        write_atomically(folder / name, write(rankings).encode())


def earlier_files(folder: Path, names: Sequence[str] = _ALL_FILES) -> list[Path]:
    return [folder / name for name in names if (folder / name).exists()]


def set_aside(folder: Path, names: Sequence[str] = _ALL_FILES) -> Path | None:
    """Moves any earlier results into a numbered folder, which it returns."""
    if not (earlier := earlier_files(folder, names)):
        return None
    place = next(p for number in itertools.count(1) if not (p := folder / f"earlier/{number}").exists())
    place.mkdir(parents=True)
    for file in earlier:
        file.rename(place / file.name)
    return place
