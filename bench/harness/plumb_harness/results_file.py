"""results.json, which docs/reports.md describes. A file that is read may have come from anywhere."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from .errors import UsageError
from .files import read_json_object, write_atomically
from .protocol import Json
from .results import MEASURES, STATUSES, Comparison, Result, Run
from .variants import SETTINGS

RESULTS = "results.json"
VERSION = 1

MOST_MIB = 128
# Of one measure: its processes times its longest list. Resampling takes memory in proportion.
MOST_SAMPLES = 10_000
# Within these, no ratio or product of two numbers overflows.
LEAST, MOST = 1e-9, 1e24

_KINDS = {
    str: "text",
    bool: "true or false",
    int: f"a whole number from 0 to {MOST:g}",
    float: f"a number from 0 to {MOST:g}",
    NoneType: "null",
    list: "a list",
    dict: "an object",
}

Record = TypeVar("Record", Run, Result)


def _entry(result: Result) -> Json:
    fields = dict(vars(result))
    samples = fields.pop("samples")
    estimates = {name: found._asdict() for name in MEASURES if (found := result.measured(name))}
    if rate := result.rate("inference_ms"):
        estimates["inference_samples_per_s"] = rate._asdict()
    return {**fields, **estimates, "ceiling_share": result.ceiling_share, "samples": samples}


def write_results(comparison: Comparison, path: Path) -> None:
    document = {
        "version": VERSION,
        "runs": [vars(run) for run in comparison.runs],
        "results": [_entry(result) for result in comparison.results],
    }
    write_atomically(path, f"{json.dumps(document, indent=1, allow_nan=False)}\n".encode())


def _require(holds: object, place: str, rule: str) -> None:
    if not holds:
        raise UsageError(f"{place} must {rule}")


def _is(value: Any, kind: Any) -> bool:
    if kind in (int, float):
        return type(value) in (int, kind) and 0 <= value <= MOST
    return isinstance(value, get_origin(kind) or kind)


def _check_type(value: Any, kind: Any, place: str) -> None:
    if kind is Any:
        # The hardware and the rules, whose keys are open.
        kind = str | float | bool | None
    choices = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    if not any(_is(value, choice) for choice in choices):
        raise UsageError(f"{place} must be {' or '.join(_KINDS[get_origin(c) or c] for c in choices)}")
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_type(item, get_args(kind)[-1], f"{place}[{key!r}]")


def _records(
    document: Json, key: str, record: type[Record], path: Path, check: Callable[[Record, str], None]
) -> list[Record]:
    """Keys that are no field are derived from the samples, or were added by a later release."""
    entries = document.get(key)
    if not isinstance(entries, list):
        raise UsageError(f"{path}: {key} must be a list")
    kinds, records = get_type_hints(record), []
    for index, entry in enumerate(entries):
        place = f"{path}: {key}[{index}]"
        _require(isinstance(entry, dict), place, "be an object")
        for field in dataclasses.fields(record):
            if field.name in entry:
                _check_type(entry[field.name], kinds[field.name], f"{place}.{field.name}")
            elif record is Run or field.default is field.default_factory:
                raise UsageError(f"{place}.{field.name} is missing")
        records.append(record(**{name: entry[name] for name in kinds if name in entry}))
        check(records[-1], place)
    return records


def _check_samples(result: Result, place: str) -> None:
    _require(not result.ok or result.samples.get("step_ms"), place, "have step_ms, since the status is ok")
    for measure, groups in result.samples.items():
        where = f"{place}[{measure!r}]"
        _require(all(groups), where, "have a sample from each process")
        size = len(groups) * max(map(len, groups), default=0)
        _require(size <= MOST_SAMPLES, where, f"have at most {MOST_SAMPLES:,} samples")
        if measure.endswith("_ms"):
            _require(all(min(group) >= LEAST for group in groups), where, f"have times of {LEAST:g} or more")


def results_path(path: Path) -> Path:
    return path / RESULTS if path.is_dir() else path


def read_results(path: Path) -> Comparison:
    """From a results file or its folder."""
    path = results_path(path)
    document = read_json_object(path, MOST_MIB)
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise UsageError(f"{path}: version {version} needs a newer Plumb; this one reads version {VERSION}")
    _require(type(version) is int and version == VERSION, f"{path}: version", f"be {VERSION}")
    names: set[str] = set()
    entries: set[tuple[object, ...]] = set()

    def check_run(run: Run, place: str) -> None:
        _require(run.name not in names, f"{place}.name", "differ from those of the other runs")
        names.add(run.name)

    def check_result(result: Result, place: str) -> None:
        _require(result.run in names, f"{place}.run", "be the name of one of the runs")
        _require(result.status in STATUSES, f"{place}.status", f"be one of {', '.join(STATUSES)}")
        _require(result.setting in SETTINGS, f"{place}.setting", f"be {' or '.join(SETTINGS)}")
        _require(result.batch, f"{place}.batch", "be above 0")
        _require(result.threads, f"{place}.threads", "be above 0")
        _require((result.ceiling_gflops or 1) >= LEAST, f"{place}.ceiling_gflops", f"be {LEAST:g} or more")
        _check_samples(result, f"{place}.samples")
        entry = (result.cell, result.stack, result.setting)
        _require(entry not in entries, place, "not repeat an earlier result's cell, stack and setting")
        entries.add(entry)

    runs = _records(document, "runs", Run, path, check_run)
    _require(runs, f"{path}: runs", "not be empty")
    return Comparison(runs, _records(document, "results", Result, path, check_result))
