"""Models that were saved under version 1 of the rules of reading predict and resume as they did.

The build of commit 4fdc58e wrote each folder of reading-v1: the model and checkpoint of one epoch, that
model's predictions, and the weights after resuming for two epochs more. In `table` it took an id for a
feature and skipped the class NA, in `coordinates` it took y for the target, and in `arrays` it divided the
targets.
"""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

SAVED = Path(__file__).parent / "reading-v1"
KINDS = ["table", "coordinates", "series", "texts", "arrays"]


def command(name, kind):
    (data,) = (SAVED / kind).glob("data.*")
    return [name, SAVED / kind / "workload.json", "--data", data, "--threads", 1]


def resuming(kind, run):
    shutil.copy(SAVED / kind / "checkpoint.safetensors", run)
    return [*command("train", kind), "--out", run, "--resume"]


def cells(path):
    rows = csv.reader(path.read_text().splitlines())
    return [float(cell) if "." in cell else cell for row in rows for cell in row]


@pytest.mark.parametrize("weights", ["model", "checkpoint"])
@pytest.mark.parametrize("kind", KINDS)
def test_they_predict_as_they_did(plumb, tmp_path, kind, weights):
    saved, now = SAVED / kind, tmp_path / "now.csv"
    plumb(*command("eval", kind), "--weights", saved / f"{weights}.safetensors", "--predictions", now)
    assert cells(now) == pytest.approx(cells(saved / "predictions.csv"), abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_they_resume_as_they_did_and_then_again(plumb, tmp_path, kind):
    resume = resuming(kind, tmp_path)
    for epochs in [2, 3]:
        assert "resuming at step" in plumb(*resume, "--epochs", epochs).stderr
    now = load_file(tmp_path / "model.safetensors")
    for name, weight in load_file(SAVED / kind / "resumed.safetensors").items():
        np.testing.assert_allclose(now[name], weight, atol=1e-5)


def test_an_option_replaces_the_earlier_reading_for_good(plumb, tmp_path):
    start = ["--weights", SAVED / "arrays/model.safetensors"]
    assert "divided by 255, as it was" in plumb(*command("eval", "arrays"), *start).stderr
    plumb(*command("train", "arrays"), *start, "--target-scale", 1, "--out", tmp_path)
    said = plumb(*command("eval", "arrays"), "--weights", tmp_path / "model.safetensors").stderr
    assert "target: numbers of [2], as they are" in said


def test_words_that_were_cut_are_named(plumb, fails, tmp_path):
    said = plumb(*command("eval", "marks"), "--weights", SAVED / "marks/model.safetensors").stderr
    assert "cut words at their marks" in said
    assert "ไม้" in said
    fails(resuming("marks", tmp_path), "cut words at their marks", "--weights")


def test_a_run_that_starts_afresh_reads_by_the_new_rules(plumb, tmp_path):
    said = plumb(*resuming("table", tmp_path), "--overwrite", "--seed", 99, "--epochs", 1).stderr
    assert "starts afresh" in said
    assert "3 classes" in said
    assert "an id" in said
