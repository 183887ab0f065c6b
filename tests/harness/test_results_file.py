"""results.json: what is written, and what is refused."""

import dataclasses
import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from harness.made_up import around, comparison, once, result, trained
from plumb_harness import results_file
from plumb_harness.errors import UsageError
from plumb_harness.results import MEASURES, InferenceChoice, LayerTime, Result, Run, Tweak
from plumb_harness.results_file import read_results, write_results

GONE = object()


@pytest.fixture
def written():
    samples = {measure: around(4.0) for measure in MEASURES}
    timed = result(
        "plumb", 4, samples=samples, flops=2e8, ceiling_gflops=100, trial={"a": 1.5, "b": "crashed"}
    )
    timed.profile, timed.changes = [LayerTime("head", "forward", 4, 2e8)], [Tweak("fused", gain=1.2)]
    timed.inference_choices = {"latency": InferenceChoice("frozen", changes=[Tweak("freezing")])}
    return comparison(timed, result("torch", None), trained("jax", [2, 3], watts=10, price_per_hour=2))


@pytest.fixture
def path(written, tmp_path):
    write_results(written, tmp_path / "results.json")
    return tmp_path / "results.json"


def test_results_come_back_from_the_file_or_its_folder(written, path):
    assert read_results(path) == read_results(path.parent) == written


def test_the_file_has_the_estimates_of_what_was_measured(path):
    timed, failed, _ = json.loads(path.read_text())["results"]
    for measure in MEASURES:
        assert timed[measure]["low"] < timed[measure]["median"] == 4 < timed[measure]["high"]
    rate = timed["inference_samples_per_s"]
    assert rate["low"] < rate["median"] == 2000 < rate["high"]
    assert timed["ceiling_share"] == pytest.approx(0.5)
    assert failed.keys() == {field.name for field in dataclasses.fields(Result)} | {
        "ceiling_share",
        "to_target",
    }


def test_one_process_has_a_null_interval(path):
    write_results(comparison(once("plumb", 183)), path)
    assert json.loads(path.read_text())["results"][0]["step_ms"] == {"median": 183, "low": None, "high": None}


def test_a_file_of_the_first_release_opens(path):
    document = json.loads(path.read_text())
    for key in ("build", "copies"):
        del document["runs"][0][key]
    for key in ("changes", "inference_choices", "profile", "profile_failure", "cautions"):
        del document["results"][0][key]
    path.write_text(json.dumps(document))
    assert read_results(path).results[0].measured("step_ms").median == 4


def test_the_docs_name_every_key(path):
    docs = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    keys = [*json.loads(path.read_text())["results"][0], *(field.name for field in dataclasses.fields(Run))]
    assert [key for key in keys if f"`{key}`" not in docs] == []


def test_a_write_that_fails_leaves_the_earlier_file(written, path):
    before = path.read_bytes()
    written.results[0].flops = float("nan")
    with pytest.raises(ValueError, match="JSON"):
        write_results(written, path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["version"], 2, "version 2 needs a newer Plumb"),
        (["version"], GONE, "version must be 1"),
        (["runs"], [], "runs must not be empty"),
        (["results"], {}, "results must be a list"),
        (["runs", 0, "started"], GONE, "runs[0].started is missing"),
        (["runs", 0, "hardware", "memory_bytes"], 10**400, "runs[0].hardware['memory_bytes'] must be"),
        (["results", 0], 3, "results[0] must be an object"),
        (["results", 0, "stack"], GONE, "results[0].stack is missing"),
        (["results", 0, "batch"], True, "results[0].batch must be a whole number"),
        (["results", 0, "threads"], 0, "results[0].threads must be above 0"),
        (["results", 0, "run"], "there", "results[0].run must be the name of one of the runs"),
        (["results", 0, "status"], "fine", "results[0].status must be one of"),
        (["results", 0, "samples"], {}, "results[0].samples must have step_ms"),
        (["results", 0, "samples", "step_ms"], [[]], "results[0].samples['step_ms'] must have a sample"),
        (["results", 0, "samples", "step_ms"], [[0]], "results[0].samples['step_ms'] must have times"),
        (["results", 0, "samples", "step_ms"], [[float("nan")]], "results[0].samples['step_ms'][0][0] must"),
        (
            ["results", 0, "samples", "step_ms"],
            [[1] * 101] * 100,
            "results[0].samples['step_ms'] must have at",
        ),
        (["results", 0, "profile", 0, "phase"], "sideways", "results[0].profile[0].phase must be one of"),
        (["results", 0, "profile", 0, "ms"], -1, "results[0].profile[0].ms must be a number"),
        (["results", 0, "changes", 0, "gain"], 0, "results[0].changes[0].gain must be above 0"),
        (["results", 0, "changes"], [{"name": ""}] * 101, "results[0].changes must have at most"),
        (["results", 0, "inference_choices", "x"], {"variant": ""}, "results[0].inference_choices['x'] must"),
        (["runs", 0, "copies"], ["../w.json"], "runs[0].copies[0] must be a path within"),
        (["results", 1, "stack"], "plumb", "results[1] must not repeat"),
        (["results", 2, "training", "goal"], [], "results[2].training.goal must be an object"),
        (["results", 2, "training", "data", "test_samples"], 0, "results[2].training.data must have samples"),
        (["results", 2, "training", "runs", 1, "seed"], GONE, "results[2].training.runs[1].seed is missing"),
        (
            ["results", 2, "training", "runs", 0, "scores", 0, "seconds"],
            0,
            "results[2].training.runs[0] must",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_field_is_named(path, keys, value, message):
    document = json.loads(path.read_text())
    holder = reduce(getitem, keys[:-1], document)
    holder[keys[-1]] = value
    if value is GONE:
        del holder[keys[-1]]
    path.write_text(json.dumps(document))
    with pytest.raises(UsageError, match=re.escape(f"{path}: {message}")):
        read_results(path)


@pytest.mark.parametrize(
    ("limit", "message"), [("MOST_MIB", "is larger than"), ("MOST_ROWS", "at most 0 rows")]
)
def test_a_file_that_is_too_large_is_refused(path, monkeypatch, limit, message):
    monkeypatch.setattr(results_file, limit, 0)
    with pytest.raises(UsageError, match=message):
        read_results(path)
