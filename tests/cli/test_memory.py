"""Work that cannot fit is refused before it takes the memory, and long runs do not grow."""

import json
import resource
import struct
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from cli import graphs, samples
from cli.small_tokenizers import byte_pairs

MIB = 1 << 20
# A child starts with its parent's peak, so the parent must be small.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024)
"""


@pytest.fixture
def measured(plumb_binary):
    """Gives a call's exit status, peak memory and standard error."""

    def run(*arguments, **options):
        words = [sys.executable, "-S", "-c", MEASURE, plumb_binary, *arguments, "--threads", 1]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True, **options)
        return *map(int, done.stdout.splitlines()[-1].split()), done.stderr

    return run


def in_four_gibibytes():
    resource.setrlimit(resource.RLIMIT_AS, (4096 * MIB, 4096 * MIB))


def test_the_free_memory_is_within_the_processs_limit(plumb):
    assert 0 < int(plumb("free-memory", preexec_fn=in_four_gibibytes).stdout) < 4096 * MIB


def test_a_model_too_large_is_refused_by_every_command(measured, tmp_path, idx, monkeypatch):
    # Each of OpenBLAS's threads would take address space.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    layers = [samples.linear(40_000, "a"), samples.linear(40_000, "b"), samples.linear(3, "head")]
    workload = samples.write_workload(tmp_path / "w.json", samples.MLP, layers=layers)
    batch = tmp_path / "batch.safetensors"
    save_file({"input": np.zeros((2, 16), np.float32), "target": np.zeros(2, np.int64)}, batch)
    for command, *options in [
        ["train", "--data", idx, "--out", tmp_path / "out"],
        ["eval", "--data", idx, "--weights", batch],
        ["step", "--batch", batch, "--out", tmp_path / "out"],
        ["bench"],
        ["describe"],
    ]:
        status, peak, message = measured(command, workload, *options, preexec_fn=in_four_gibibytes)
        assert (status, peak < 200 * MIB) == (2, True), (command, message)
        assert "cannot fit in memory: with 1,600,840,003 parameters" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("rows", [2**30, 200_000], ids=["by its shapes", "only by its plan"])
def test_a_batch_too_large_is_refused(measured, tmp_path, rows, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    layers = [{"type": "linear", "features": 100}, {"type": "tanh"}] * 100
    workload = samples.write_workload(tmp_path / "w.json", samples.MLP, layers=layers, batch=rows)
    for command in [["train", workload, "--data", "synthetic"], ["bench", workload]]:
        status, peak, message = measured(*command, preexec_fn=in_four_gibibytes)
        assert (status, peak < 200 * MIB) == (2, True), message
        assert f"batches of {rows:,}" in message


def test_a_header_that_claims_more_than_the_file_holds(measured, tmp_path, mlp, idx):
    header = json.dumps({"w": {"dtype": "F32", "shape": [2**28], "data_offsets": [0, 2**30]}}).encode()
    file = tmp_path / "checkpoint.safetensors"
    file.write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    for command, *options in [
        ["train", "--data", idx, "--out", tmp_path, "--resume"],
        ["train", "--data", idx, "--weights", file],
        ["eval", "--data", idx, "--weights", file],
        ["step", "--batch", file, "--out", tmp_path / "out"],
    ]:
        status, peak, message = measured(command, mlp, *options)
        assert (status, peak < 200 * MIB) == (2, True), message
        assert f"{file}: the file is cut off" in message


def test_memory_and_files_are_flat_over_100_000_steps(measured, tmp_path, mlp):
    def figures(steps):
        run = tmp_path / str(steps)
        status, peak, message = measured("train", mlp, "--data", "synthetic", "--steps", steps, "--out", run)
        assert status == 0, message
        epochs = [row["epoch"] for row in samples.result_of(run)["epochs"]]
        return peak, (run / "checkpoint.safetensors").stat().st_size, epochs

    short_peak, short_file, every_epoch = figures(8_000)
    long_peak, long_file, some_epochs = figures(100_000)
    print(f"peak {short_peak} and {long_peak} bytes, checkpoint {short_file} and {long_file} bytes")
    assert every_epoch == list(range(1, 1001))
    assert some_epochs == [*range(16, 12_500, 16), 12_500]
    assert long_peak < short_peak + MIB
    assert long_file <= short_file


@pytest.mark.parametrize("window", [8, 128])
def test_running_text_of_a_token_a_byte_takes_what_the_limits_say(measured, tmp_path, window):
    nodes = [graphs.node("embedding", ["$ids", "w"], "%0"), graphs.node("mse", ["%0", "%0"], "%1")]
    each = {"nodes": nodes, "output": "%0", "loss": "%1"}
    inputs, tensors = (
        [{"name": "ids", "shape": [window], "limit": 1000}],
        [graphs.stored("parameter", [1000, 1], "w")],
    )
    graph = {"inputs": inputs, "target": None, "tensors": tensors, "train": each, "eval": each}
    weights = {"w": np.zeros((1000, 1), np.float32)}
    workload = graphs.write(tmp_path / "m", graph, weights, {}, tokenizer="tokenizer.json")
    tokenizer, line = byte_pairs(), "qzx#"
    assert len(tokenizer.encode(line).ids) == len(line)
    tokenizer.save(str(tmp_path / "m/tokenizer.json"))

    def peak(size):
        (tmp_path / "book.txt").write_text(line * (size // len(line)))
        options = ("--data", tmp_path / "book.txt", "--steps", 1, "--out", tmp_path / str(size))
        status, most, message = measured("train", workload, *options, "--batch-size", 256)
        assert status == 0, message
        return most

    size = 17 * MIB
    grown = (peak(size) - peak(MIB // 4)) / size
    print(f"{grown:.1f} times its size")
    assert grown < max(10, 8 + 112 / window)
