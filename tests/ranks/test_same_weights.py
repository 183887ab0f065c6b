"""Several ranks end where one process does."""

import os
import subprocess
from xml.etree import ElementTree

import pytest

from cli import graphs, samples
from ranks.launching import SMOOTH, assert_same_to_rounding, finish, largest_difference, start, timeline


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_equal_shares(plumb_binary, smooth, alone, tmp_path, ranks):
    output, errors = finish(start(*[[plumb_binary, *smooth, "--epochs", 2, "--out", tmp_path]] * ranks))
    assert_same_to_rounding(tmp_path, alone("--epochs", 2))
    assert (output.count("epoch 2/2"), errors.count("parameters")) == (1, 1)
    assert samples.result_of(tmp_path)["ranks"] == ranks

    rows = timeline(tmp_path)
    batches = [sum(row["rows"] for row in rows if row["last_step"] == step) for step in range(1, 9)]
    assert batches == [35, 35, 35, 5] * 2
    assert all(row["compute_ms"] > 0 and row["communication_ms"] > 0 for row in rows)
    lines = ElementTree.parse(tmp_path / "ranks.svg").findall(".//{*}polyline")
    assert len(lines) == 4 * ranks


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_adaptive_shares(plumb_binary, smooth, alone, tmp_path, ranks):
    clock = plumb_binary.parents[1] / "tests/libslow_clock.so"
    assert clock.exists(), "the C++ tests are not built"
    command = [plumb_binary, *smooth, "--epochs", 12, "--balance", "adaptive", "--out", tmp_path]
    # On these clocks every step is long enough to be observed, and rank 0's is by far the longest.
    slowness = [10_000] + [200] * (ranks - 1)
    rank = ["env", f"LD_PRELOAD={clock}"]
    finish(start(*[[*rank, f"SLOWNESS={times}", *command, "--timeout", 10**7] for times in slowness]))
    assert_same_to_rounding(tmp_path, alone("--epochs", 12))
    shares = [row["rows"] for row in timeline(tmp_path) if row["rank"] == 0 and row["last_step"] % 4]
    assert shares[-1] < shares[0] / 2
    assert len(samples.result_of(tmp_path)["forecast_errors"]) == ranks


def test_ranks_cut_the_same_resized_crops(plumb, plumb_binary, smooth, tmp_path):
    workload = samples.write_workload(tmp_path / "w.json", SMOOTH, augment={"resized_crop": {}})
    command = ["train", workload, *smooth[2:], "--epochs", 2, "--out"]
    plumb(*command, tmp_path / "alone")
    finish(start(*[[plumb_binary, *command, tmp_path / "ranks"]] * 2))
    assert_same_to_rounding(tmp_path / "ranks", tmp_path / "alone")


def test_the_same_ranks_give_the_same_bits_over_any_transport(plumb_binary, smooth, tmp_path):
    for transport in ("vader", "tcp"):
        command = [plumb_binary, *smooth, "--out", tmp_path / transport]
        finish(start(*[command] * 3, environment={"OMPI_MCA_btl": f"self,{transport}"}))
    assert largest_difference(tmp_path / "vader", tmp_path / "tcp") == 0


def test_local_statistics_differ_but_every_rank_has_the_same(plumb, plumb_binary, smooth, alone, tmp_path):
    finish(start(*[[plumb_binary, *smooth, "--epochs", 2, "--batch-norm", "local", "--out", tmp_path]] * 3))
    assert 1e-3 < largest_difference(tmp_path, alone("--epochs", 2)) < 0.5
    # All three ranks scored the test part, and rank 0 alone saved.
    scored = plumb("eval", *smooth[1:], "--weights", tmp_path / "model.safetensors").stdout
    assert f"loss {samples.result_of(tmp_path)['test_loss']:.4f}" in scored


@pytest.mark.parametrize(("precision", "bound"), [("mixed-fp16", 2e-3), ("fp16", 5e-3)])
def test_16_bits(plumb_binary, smooth, alone, tmp_path, precision, bound):
    arguments = ("--epochs", 2, "--precision", precision)
    finish(start(*[[plumb_binary, *smooth, *arguments, "--out", tmp_path]] * 2))
    assert largest_difference(tmp_path, alone(*arguments)) < bound
    skipped = {samples.result_of(run)["skipped_steps"] for run in (tmp_path, alone(*arguments))}
    assert len(skipped) == 1


@pytest.mark.parametrize("data", ["texts", "synthetic"])
def test_texts_of_different_lengths_and_synthetic_data(plumb, plumb_binary, tmp_path, data):
    workload = samples.write_workload(tmp_path / "gru.json", samples.GRU, optimizer=SMOOTH["optimizer"])
    path = samples.write_imdb_set(tmp_path / "texts") if data == "texts" else data
    command = ["train", workload, "--data", path, "--threads", 1, "--out"]
    plumb(*command, tmp_path / "alone")
    finish(start(*[[plumb_binary, *command, tmp_path / "ranks"]] * 3))
    assert largest_difference(tmp_path / "ranks", tmp_path / "alone") < 1e-6


def test_gpus_on_the_double(plumb, plumb_binary, tmp_path):
    """NCCL's calls, in eager steps and in graphs. It shows nothing of a real GPU."""
    double = plumb_binary.parents[1] / "tests/plumb-double"
    if not double.exists():
        pytest.skip("the CUDA back end is not built")
    layers = [samples.linear(12, "hidden"), *SMOOTH["layers"][-4:]]
    workload = samples.write_workload(
        tmp_path / "mlp.json", samples.MLP, layers=layers, optimizer=SMOOTH["optimizer"]
    )
    command = ["train", workload, "--data", samples.write_idx_set(tmp_path / "idx"), "--epochs", 2]
    plumb(*command, "--out", tmp_path / "alone")
    on_double = [double, *command, "--device", "cuda", "--balance", "adaptive", "--out", tmp_path / "ranks"]
    private = {"TMPDIR": os.fspath(tmp_path), "XDG_CACHE_HOME": os.fspath(tmp_path)}
    _, errors = finish(start(on_double, on_double, environment=private))
    assert "Test double" in errors
    assert "not replayed as a CUDA graph" not in errors
    assert_same_to_rounding(tmp_path / "ranks", tmp_path / "alone")
    # What check-gpu runs on a node with one GPU.
    verify = [double, "verify", "--nccl", "--replay", workload]
    subprocess.run(verify, env=os.environ | private, check=True)


def test_the_example_of_the_library(plumb_binary):
    example = plumb_binary.with_name("data_parallel")
    if not example.exists():
        pytest.skip("the examples are not built")
    output, _ = finish(start(*[[example]] * 3))
    assert output.count("accuracy on 3 ranks") == 1


def test_an_imported_model(plumb, plumb_binary, tmp_path):
    command = ["train", graphs.tagger(tmp_path / "m"), "--data", "synthetic", "--steps", 4, "--threads", 1]
    plumb(*command, "--out", tmp_path / "alone")
    finish(start(*[[plumb_binary, *command, "--out", tmp_path / "ranks"]] * 2))
    assert largest_difference(tmp_path / "ranks", tmp_path / "alone") < 2e-5
