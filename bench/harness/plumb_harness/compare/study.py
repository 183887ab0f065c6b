"""Reads a study file: a grid of workloads, stacks, precisions, batch sizes and thread counts."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..arguments import Parser
from ..environments import STACKS
from ..errors import UsageError
from ..files import read_json_object, refuse_unknown_keys
from ..importer.source import STUDIES, Source
from ..protocol import Json

# A study's keys, which are the options' destinations, and the option that checks each.
_OPTIONS = {
    "stacks": "--with",
    "precisions": "--precision",
    "batch_sizes": "--batch-size",
    "threads": "--threads",
    "settings": "--settings",
    "measure": "--measure",
    "processes": "--processes",
    "windows": "--windows",
    "window": "--window",
}
_SINGLE = ("processes", "windows", "window")


@dataclass(frozen=True)
class Study:
    file: Path
    workloads: list[str]
    defaults: Json


def shipped_studies() -> list[str]:
    return sorted(file.stem for file in STUDIES.glob("*.json"))


def _beside(study: Path, name: str) -> str:
    """A file that a study names is found from the study's folder."""
    return str(study.parent / name) if name not in STACKS and (study.parent / name).is_file() else name


def read_study(given: str, parser: Parser, required: list[str]) -> Study:
    """The parser checks each value as that of its option, and cannot parse without the `required` words."""
    path = STUDIES / f"{given}.json" if given in shipped_studies() else Path(given)
    if not path.exists():
        raise UsageError(f"there is no study {given!r}; name a file or one of {', '.join(shipped_studies())}")
    fields = read_json_object(path, most_mib=1)
    refuse_unknown_keys(fields, ("about", "workloads", *_OPTIONS), path)
    workloads = fields.get("workloads")
    if not (
        isinstance(workloads, list)
        and workloads
        and all(isinstance(w, str) and w.isprintable() for w in workloads)
    ):
        raise UsageError(f"{path}: 'workloads' must be a list of one or more names or files")
    if named := [name for name in workloads if Source.is_meant(name) and not Source.shipped(name)]:
        raise UsageError(
            f"{path}: {named[0]} is not a workload file. A model file is a program, so it is run only if the "
            "command line names it or Plumb ships it"
        )

    def parsed(key: str, value: object) -> Any:
        # A file's path may hold commas.
        if key == "stacks" and (file := _beside(path, str(value))) != str(value):
            return [file]
        try:
            return vars(parser.parse_args([f"{_OPTIONS[key]}={value}", *required]))[key]
        except UsageError as error:
            raise UsageError(f"{path}: {key!r}: {str(error).partition(': ')[2]}") from None

    defaults = {}
    for key in filter(_OPTIONS.__contains__, fields):
        given_values = fields[key] if isinstance(fields[key], list) and key not in _SINGLE else [fields[key]]
        if not given_values:
            raise UsageError(f"{path}: {key!r} must not be empty")
        values = [parsed(key, value) for value in given_values]
        defaults[key] = values[0] if key in _SINGLE else list(dict.fromkeys(itertools.chain(*values)))
    return Study(
        path, [name if Source.shipped(name) else _beside(path, name) for name in workloads], defaults
    )
