"""Training on real data always leaves its weights."""

import os
import signal
import subprocess

import pytest

from cli import samples


def runs_in(folder):
    return sorted(path.name for path in (folder / "runs").iterdir())


def weights_of(run):
    assert sorted(path.name for path in run.iterdir()) == samples.RUN_FILES
    return (run / "model.safetensors").read_bytes()


def test_each_run_gets_a_new_folder_and_one_epoch(plumb, tmp_path, idx):
    workload = samples.write_workload(tmp_path / "mlp.json", samples.MLP, name="../my net")
    plumb("train", workload, "--data", idx, "--out", tmp_path / "named")
    for number in (1, 2):
        done = plumb("train", workload, "--data", idx, cwd=tmp_path)
        epoch, wrote = done.stdout.splitlines()
        assert epoch.startswith("epoch 1/1")
        assert f"saved in runs/---my-net-{number}" in done.stderr
        assert f"runs/---my-net-{number}/model.safetensors" in wrote
        assert weights_of(tmp_path / f"runs/---my-net-{number}") == weights_of(tmp_path / "named")


def test_synthetic_data_and_bad_input_leave_nothing(plumb, fails, tmp_path, mlp, idx):
    plumb("train", mlp, "--data", "synthetic", cwd=tmp_path)
    fails(["train", "cnn-mnist", "--data", idx], "[1, 28, 28]", cwd=tmp_path)
    assert not (tmp_path / "runs").exists()


def test_with_no_place_for_the_weights_it_does_not_train(fails, tmp_path, mlp, idx):
    (tmp_path / "runs").write_text("mine")
    fails(["train", mlp, "--data", idx], "runs/", "--out", cwd=tmp_path)


@pytest.mark.parametrize("fault", ["closed", "full", "unread"])
@pytest.mark.parametrize("streams", [[2], [0, 1, 2]])
def test_streams_that_fail_cost_no_weights(plumb, plumb_binary, tmp_path, mlp, idx, fault, streams):
    def break_them():
        reader, writer = os.pipe()
        os.close(reader)
        target = os.open("/dev/full", os.O_WRONLY) if fault == "full" else writer
        for stream in streams:
            os.close(stream) if fault == "closed" else os.dup2(target, stream)

    command = ["train", mlp, "--data", idx, "--epochs", "2"]
    done = subprocess.run([plumb_binary, *command], cwd=tmp_path, preexec_fn=break_them, check=False)
    assert done.returncode == (1 if 1 in streams else 0)
    plumb(*command, "--out", tmp_path / "named")
    (run,) = runs_in(tmp_path)
    assert weights_of(tmp_path / "runs" / run) == weights_of(tmp_path / "named")


@pytest.mark.parametrize("sent", [signal.SIGHUP, signal.SIGUSR1])
def test_an_interrupted_run_says_how_to_go_on(plumb, plumb_binary, tmp_path, mlp, idx, sent):
    command = ["train", mlp, "--data", idx, "--threads", "1", "--epochs"]
    with subprocess.Popen(
        [plumb_binary, *command, "100000000"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(sent)
            message = process.communicate(timeout=60)[1].splitlines()[-1]
        finally:
            process.kill()
    assert process.returncode == -sent
    (run,) = runs_in(tmp_path)
    assert f"--out runs/{run} --resume" in message
    step = int(message.removeprefix("plumb: interrupted at step ").split(";")[0])
    resumed = plumb(*command[:-1], "--steps", step + 1, "--out", f"runs/{run}", "--resume", cwd=tmp_path)
    assert f"resuming at step {step} " in resumed.stderr
