"""The folder of an imported model. It is changed only once the whole import has passed its check."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..arguments import make_out_folder
from ..errors import UsageError

WORKLOAD, GRAPH = "workload.json", "graph.json"
WEIGHTS, BATCH, CONSTANTS = "model.safetensors", "batch.safetensors", "constants.safetensors"
TOKENIZER = "tokenizer.json"
_FILES = (WEIGHTS, BATCH, CONSTANTS, TOKENIZER, GRAPH, WORKLOAD)


def _is_earlier_import(folder: Path) -> bool:
    with contextlib.suppress(OSError), (folder / GRAPH).open("rb") as file:
        return b'"plumb_graph_version"' in file.read(100)
    return False


def _keep_if_other(old: Path, new: Path, notes: list[str]) -> None:
    """The user may have edited it."""
    if old.exists() and old.read_bytes() != new.read_bytes():
        names = (old.with_name(f"{old.stem}.old-{number}{old.suffix}") for number in range(1, 1 << 30))
        kept = next(name for name in names if not name.exists())
        old.rename(kept)
        notes.append(f"the earlier {old.name} is kept as {kept}")


@contextlib.contextmanager
def staged(folder: Path, notes: list[str]) -> Iterator[Path]:
    """Gives a folder to write in, whose files then take their places."""
    if not _is_earlier_import(folder):
        for name in _FILES:
            if (folder / name).exists():
                raise UsageError(
                    f"{folder / name} is not from an import, and would be overwritten; choose another --out"
                )
    is_new = not folder.exists()
    make_out_folder(folder)
    try:
        with tempfile.TemporaryDirectory(prefix=".import-", dir=folder) as name:
            stage = Path(name)
            yield stage
            _keep_if_other(folder / WORKLOAD, stage / WORKLOAD, notes)
            for file in _FILES:
                if (stage / file).exists():
                    (stage / file).replace(folder / file)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
