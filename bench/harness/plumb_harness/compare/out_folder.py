"""The folder of a comparison: resuming the run that is there, or setting it aside."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..arguments import make_out_folder
from ..errors import UsageError
from ..reports.files import set_aside
from ..results import Comparison, Run
from ..results_file import RESULTS, read_results


def _resumable(path: Path, run: Run) -> Comparison | None:
    try:
        earlier = read_results(path)
    except UsageError:
        return None
    unfinished = [(other.plan, other.name, other.hardware) for other in earlier.runs if not other.finished]
    return earlier if len(earlier.runs) == 1 and unfinished == [(run.plan, run.name, run.hardware)] else None


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Makes the folder. A second comparison there would take ours for one to resume."""
    make_out_folder(folder)
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise UsageError(f"--out {folder} cannot be written to")
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems have no locks.
        with suppress(OSError):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"another comparison is writing to {folder}; choose another --out") from None
        yield
    finally:
        os.close(descriptor)


def open_out_folder(folder: Path, run: Run, fresh: bool) -> tuple[Comparison, str | None]:
    """The comparison to go on with, and what the user should be told of it."""
    if not fresh and (resumed := _resumable(folder / RESULTS, run)):
        return resumed, f"resuming the run of {resumed.runs[0].started}; --fresh starts again"
    place = set_aside(folder)
    return Comparison([run]), f"the earlier results are now in {place}" if place else None
