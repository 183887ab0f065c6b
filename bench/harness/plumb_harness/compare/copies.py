"""The copies that a comparison keeps of what it measured, since the originals may change or go."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..files import write_atomically
from ..importer.source import Source
from ..protocol import Json
from ..results_file import COPIES

MOST_STEM = 50


def _as_file(workload: Json) -> bytes:
    return f"{json.dumps(workload, indent=1)}\n".encode()


def read_copies(
    workloads: Sequence[Json], sources: Mapping[str, Source], files: Sequence[Path]
) -> dict[str, bytes]:
    """By their paths from the run's folder. Weights and data are too large to be among them."""
    copies: dict[str, bytes] = {}

    def paths(stem: str, suffix: str) -> Iterator[str]:
        # A workload's name is any text.
        stem = re.sub(r"[^\w-]", "_", stem)[:MOST_STEM]
        yield f"{COPIES}/{stem}{suffix}"
        yield from (f"{COPIES}/{stem}-{number}{suffix}" for number in itertools.count(2))

    def add(stem: str, suffix: str, content: bytes) -> str:
        path = next(path for path in paths(stem, suffix) if copies.get(path, content) == content)
        copies[path] = content
        return Path(path).name

    for workload in workloads:
        name = workload["name"]
        if source := sources.get(name):
            add(source.path.stem, ".py", source.path.read_bytes())
        elif "graph" in workload:
            graph = add(name, ".graph.json", Path(workload["graph"]).read_bytes())
            add(name, ".json", _as_file({**workload, "graph": graph}))
        else:
            add(name, ".json", _as_file(workload))
    for file in files:
        add(file.stem, ".json", file.read_bytes())
    return copies


def write_copies(copies: Mapping[str, bytes], folder: Path) -> None:
    (folder / COPIES).mkdir(exist_ok=True)
    for path, content in copies.items():
        write_atomically(folder / path, content)
