"""results.json, which docs/reports.md describes. A file that is read may have come from anywhere."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from .errors import UsageError
from .files import read_json_object, write_atomically
from .protocol import PHASES, Json
from .results import INFERENCE_KINDS, MEASURES, STATUSES, Comparison, Result, Run
from .results_training import Training
from .variants import SETTINGS

RESULTS = "results.json"
# The folder beside it with copies of the workloads and the study.
COPIES = "provenance"
VERSION = 1

MOST_MIB = 128
# Of one measure: its processes times its longest list.
MOST_SAMPLES = 10_000
# In one profile, and in one list of changes or of cautions.
MOST_ROWS, MOST_ITEMS = 100_000, 100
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

# Their defaults are for a new run.
_ALWAYS_IN_A_RUN = ("started", "finished")

Record = TypeVar("Record", Run, Result)


def _entry(result: Result) -> Json:
    fields = dataclasses.asdict(result)
    samples = fields.pop("samples")
    estimates = {name: found._asdict() for name in MEASURES if (found := result.measured(name))}
    if rate := result.rate("inference_ms"):
        estimates["inference_samples_per_s"] = rate._asdict()
    training = fields.pop("training")
    derived = {"ceiling_share": result.ceiling_share, "to_target": vars(result.to_target)}
    raw = {"samples": samples, "training": training}
    return {**fields, **estimates, **derived, **raw}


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


def _stored_as(kind: Any) -> Any:
    return dict if dataclasses.is_dataclass(kind) else get_origin(kind) or kind


def _is(value: Any, kind: Any) -> bool:
    if kind in (int, float):
        return type(value) in (int, kind) and 0 <= value <= MOST
    return isinstance(value, _stored_as(kind))


def _read(value: Any, kind: Any, place: str) -> Any:
    if kind is Any:
        # The hardware and the rules, whose keys are open.
        kind = str | float | bool | None
    choices = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    if not (kind := next((choice for choice in choices if _is(value, choice)), None)):
        raise UsageError(f"{place} must be {' or '.join(_KINDS[_stored_as(c)] for c in choices)}")
    if dataclasses.is_dataclass(kind):
        return _read_record(value, kind, place)
    if isinstance(value, list):
        return [_read(item, get_args(kind)[0], f"{place}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {key: _read(item, get_args(kind)[1], f"{place}[{key!r}]") for key, item in value.items()}
    return value


def _read_record(entry: Json, record: Any, place: str) -> Any:
    """Keys that are no field are derived from the samples, or were added by a later release."""
    fields = {}
    for field in dataclasses.fields(record):
        if field.name in entry:
            fields[field.name] = _read(entry[field.name], field.type, f"{place}.{field.name}")
        elif field.default is field.default_factory or (record is Run and field.name in _ALWAYS_IN_A_RUN):
            raise UsageError(f"{place}.{field.name} is missing")
    return record(**fields)


def _records(
    document: Json, key: str, record: type[Record], path: Path, check: Callable[[Record, str], None]
) -> list[Record]:
    entries = document.get(key)
    if not isinstance(entries, list):
        raise UsageError(f"{path}: {key} must be a list")
    records = []
    for index, entry in enumerate(entries):
        place = f"{path}: {key}[{index}]"
        records.append(_read(entry, record, place))
        check(records[-1], place)
    return records


def _check_samples(result: Result, place: str) -> None:
    _require(not result.ok or result.has_measurements, place, "have step_ms, since the status is ok")
    for measure, groups in result.samples.items():
        where = f"{place}[{measure!r}]"
        _require(all(groups), where, "have a sample from each process")
        size = len(groups) * max(map(len, groups), default=0)
        _require(size <= MOST_SAMPLES, where, f"have at most {MOST_SAMPLES:,} samples")
        if measure.endswith("_ms"):
            _require(all(min(group) >= LEAST for group in groups), where, f"have times of {LEAST:g} or more")


def _check_reasons(result: Result, place: str) -> None:
    """The profile, and what tuning chose."""
    _require(len(result.profile) <= MOST_ROWS, f"{place}.profile", f"have at most {MOST_ROWS:,} rows")
    for index, row in enumerate(result.profile):
        _require(row.phase in PHASES, f"{place}.profile[{index}].phase", f"be one of {', '.join(PHASES)}")
    _require(len(result.cautions) <= MOST_ITEMS, f"{place}.cautions", f"have at most {MOST_ITEMS} items")
    lists = {f"{place}.changes": result.changes}
    for kind, choice in result.inference_choices.items():
        where = f"{place}.inference_choices[{kind!r}]"
        _require(kind in INFERENCE_KINDS, where, f"be named {' or '.join(INFERENCE_KINDS)}")
        lists[f"{where}.changes"] = choice.changes
    for where, changes in lists.items():
        _require(len(changes) <= MOST_ITEMS, where, f"have at most {MOST_ITEMS} items")
        for index, change in enumerate(changes):
            _require(change.gain is None or change.gain >= LEAST, f"{where}[{index}].gain", "be above 0")


def _check_training(training: Training, place: str) -> None:
    _require(training.seeds, f"{place}.seeds", "not be empty")
    _require(training.data.train_samples and training.data.test_samples, f"{place}.data", "have samples")
    for index, run in enumerate(training.runs):
        least = min((min(score.seconds, score.epochs) for score in run.scores), default=LEAST)
        _require(least >= LEAST, f"{place}.runs[{index}]", f"have seconds and epochs of {LEAST:g} or more")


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
        for index, copy in enumerate(map(Path, run.copies)):
            is_inside = not copy.is_absolute() and ".." not in copy.parts
            _require(is_inside, f"{place}.copies[{index}]", "be a path within the run's folder")

    def check_result(result: Result, place: str) -> None:
        _require(result.run in names, f"{place}.run", "be the name of one of the runs")
        _require(result.status in STATUSES, f"{place}.status", f"be one of {', '.join(STATUSES)}")
        _require(result.setting in SETTINGS, f"{place}.setting", f"be {' or '.join(SETTINGS)}")
        _require(result.batch, f"{place}.batch", "be above 0")
        _require(result.threads, f"{place}.threads", "be above 0")
        _require((result.ceiling_gflops or 1) >= LEAST, f"{place}.ceiling_gflops", f"be {LEAST:g} or more")
        _check_samples(result, f"{place}.samples")
        _check_reasons(result, place)
        if result.training:
            _check_training(result.training, f"{place}.training")
        entry = (result.cell, result.stack, result.setting)
        _require(entry not in entries, place, "not repeat an earlier result's cell, stack and setting")
        entries.add(entry)

    runs = _records(document, "runs", Run, path, check_run)
    _require(runs, f"{path}: runs", "not be empty")
    return Comparison(runs, _records(document, "results", Result, path, check_result))
