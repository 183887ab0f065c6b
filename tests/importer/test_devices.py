"""A small transformer on all that is not one CPU in fp32."""

from pathlib import Path

import pytest

from importer.agreement import assert_agrees, errors, imported, plumb_steps, pytorch_steps
from ranks import launching

GPT = f"{Path(__file__).with_name('families.py')}:gpt2"


@pytest.fixture(scope="module")
def workload(plumb_binary, tmp_path_factory):
    return imported(plumb_binary, GPT, tmp_path_factory.mktemp("gpt"))


def test_it_trains_on_the_double_as_in_pytorch(plumb_binary, workload, tmp_path, monkeypatch):
    on_double = plumb_binary.parents[1] / "tests/plumb-double"
    if not on_double.is_file():
        pytest.skip("this build has no CUDA back end, or no tests")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert_agrees(plumb_steps(on_double, workload, "--device", "cuda", "--steps", "3"), pytorch_steps(GPT, 3))


@pytest.mark.parametrize(("precision", "bound"), [("mixed-bf16", 0.05), ("mixed-fp16", 0.01), ("bf16", 0.05)])
def test_other_precisions_only_round(plumb_binary, workload, precision, bound):
    found = plumb_steps(plumb_binary, workload, "--precision", precision)
    assert 1e-5 < max(errors(found, pytorch_steps(GPT, 1)).values()) < bound


def test_two_ranks_with_dropout_and_ignored_labels_train_as_one_process(
    plumb, plumb_binary, workload, tmp_path
):
    train = [
        "train",
        workload.with_name("workload.json"),
        "--data",
        "synthetic",
        "--steps",
        8,
        "--threads",
        1,
    ]
    plumb(*train, "--lr", 0.1, "--out", tmp_path / "alone")
    launching.finish(launching.start(*[[plumb_binary, *train, "--lr", 0.1, "--out", tmp_path / "ranks"]] * 2))
    assert launching.largest_difference(tmp_path / "ranks", workload.parent) > 1e-2
    assert launching.largest_difference(tmp_path / "ranks", tmp_path / "alone") < 2e-5
