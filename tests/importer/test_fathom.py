"""The models of the `fathom` study compute what their modules do."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from importer import fathom
from importer.agreement import assert_agrees, errors, imported, plumb_steps, pytorch_steps
from plumb_harness.errors import UsageError
from ranks import launching

SMALL = Path(fathom.__file__)
SPEECH = f"{SMALL}:speech"


@pytest.fixture(scope="module")
def speech(plumb_binary, tmp_path_factory):
    return imported(plumb_binary, SPEECH, tmp_path_factory.mktemp("speech"))


def test_speech_trains_as_in_pytorch(plumb_binary, speech):
    assert_agrees(plumb_steps(plumb_binary, speech, "--steps", "3"), pytorch_steps(SPEECH, 3))


def test_speech_trains_on_the_double_as_in_pytorch(plumb_binary, speech, tmp_path, monkeypatch):
    on_double = plumb_binary.parents[1] / "tests/plumb-double"
    if not on_double.is_file():
        pytest.skip("this build has no CUDA back end, or no tests")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert_agrees(
        plumb_steps(on_double, speech, "--device", "cuda", "--steps", "3"), pytorch_steps(SPEECH, 3)
    )


@pytest.mark.parametrize(("precision", "bound"), [("mixed-bf16", 0.2), ("mixed-fp16", 0.05), ("bf16", 0.2)])
def test_other_precisions_only_round_speech(plumb_binary, speech, precision, bound):
    found = plumb_steps(plumb_binary, speech, "--precision", precision)
    assert 1e-5 < max(errors(found, pytorch_steps(SPEECH, 1)).values()) < bound


@pytest.mark.parametrize("name", ["speech", "shared_draws"])
def test_two_ranks_train_as_one_process(plumb, plumb_binary, speech, tmp_path, name):
    workload = speech if name == "speech" else imported(plumb_binary, f"{SMALL}:{name}", tmp_path / "model")
    with_draws = workload.with_name("workload.json")
    train = ["train", with_draws, "--data", "synthetic", "--steps", 8, "--threads", 1]
    plumb(*train, "--out", tmp_path / "alone")
    launching.finish(launching.start(*[[plumb_binary, *train, "--out", tmp_path / "ranks"]] * 2))
    assert launching.largest_difference(tmp_path / "ranks", workload.parent) > 1e-2
    assert launching.largest_difference(tmp_path / "ranks", tmp_path / "alone") < 2e-5


@pytest.mark.parametrize("name", ["speech_padded_as_in_transformers", "speech_padded_past_the_classes"])
def test_ctc_reads_no_label_past_the_length(plumb_binary, tmp_path, name):
    workload = imported(plumb_binary, f"{SMALL}:{name}", tmp_path)
    assert_agrees(plumb_steps(plumb_binary, workload), pytorch_steps(f"{SMALL}:{name}", 1))


def test_ctc_targets_may_be_padded_with_minus_one_though_the_example_is_not(speech):
    target = json.loads(speech.with_name("graph.json").read_text())["target"]
    assert (target["limit"], target["ignored"]) == (6, -1)


def test_more_frames_than_there_are_is_refused(plumb, speech, tmp_path):
    batch = load_file(speech.with_name("batch.safetensors"))
    batch["lengths"][3] = 19
    save_file(batch, tmp_path / "long.safetensors")
    done = plumb(
        "step", speech, "--batch", tmp_path / "long.safetensors", "--out", tmp_path / "o", check=False
    )
    assert done.returncode == 2
    assert "input length 19 in row 3 is out of range" in done.stderr


def test_joined_ctc_targets_are_refused(plumb_binary, tmp_path):
    with pytest.raises(UsageError, match=r"pad them to \[rows, labels\]"):
        imported(plumb_binary, f"{SMALL}:speech_with_joined_targets", tmp_path)


def test_ctc_lengths_in_lists_fix_the_rows(plumb_binary, tmp_path):
    imported(plumb_binary, f"{SMALL}:speech_with_listed_lengths", tmp_path)
    assert json.loads((tmp_path / "graph.json").read_text())["rows"] == [16, 16]
    with pytest.raises(UsageError, match="give them as tensors"):
        imported(plumb_binary, f"{SMALL}:one_row_with_listed_lengths", tmp_path / "one")


def test_the_sampled_softmax_has_the_whole_ones_total_on_average():
    torch.manual_seed(0)
    head = fathom.built("seq2seq", batch=1, vocabulary=300, samples=20, width=8)["model"].words
    features, labels = torch.randn(1, 3, 8), torch.tensor([[0, 17, 299]])
    with torch.no_grad():
        totals = torch.stack([head.sampled(features, labels).exp().sum(-1) for _ in range(2000)])
        torch.testing.assert_close(totals.mean(0), head(features).exp().sum(-1), rtol=0.02, atol=0)


@pytest.mark.full
@pytest.mark.parametrize("name", ["memory_network", "seq2seq"])
def test_small_ones_train_as_in_pytorch(plumb_binary, tmp_path, name):
    workload = imported(plumb_binary, f"{SMALL}:{name}", tmp_path)
    assert_agrees(plumb_steps(plumb_binary, workload, "--steps", "3"), pytorch_steps(f"{SMALL}:{name}", 3))


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *((f"fathom/{name}", "fp32") for name in ("autoencoder", "memory_network", "deep_q")),
        *((f"{SMALL}:{name}", kind) for name in ("seq2seq", "speech") for kind in ("fp32", "mixed-bf16")),
    ],
    ids=lambda text: Path(text).name,
)
def test_every_stack_passes_the_gate(plumb, name, precision):
    options = ("--study", "fathom", "--settings", "default", "--precision", precision, "--gate-only")
    assert plumb("compare", name, *options).stdout.count(" passed") == 3
