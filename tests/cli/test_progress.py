"""What `plumb train` shows while it runs."""

import re
import subprocess

import pytest

from cli.terminal import on_terminal

FIGURES = r"loss \d+\.\d{4}  [\d,]+ samples/s  \d+:\d\d left"


@pytest.mark.parametrize(
    ("columns", "last_frame"),
    [
        (200, rf"epoch 2/2 \[#{{40}}\] 100%  {FIGURES}"),
        (80, rf"epoch 2/2 \[#+\] 100%  {FIGURES}"),
        (20, "100%  loss .*"),
    ],
)
def test_the_bar_fits_the_terminal_and_is_cleared(plumb_binary, mlp, idx, columns, last_frame):
    shown = on_terminal([plumb_binary, "train", mlp, "--data", idx, "--epochs", "2"], columns)
    *frames, blank, rest = shown.rpartition("\n")[2].split("\r")
    assert re.fullmatch(last_frame, frames[-1].rstrip())
    assert max(len(frame) for frame in frames) < columns
    assert (blank, rest) == (" " * len(frames[-1]), "")


def test_plain_lines_off_a_terminal(plumb_binary, mlp, idx):
    command = [plumb_binary, "train", mlp, "--data", idx, "--epochs", "2", "--threads", "1"]
    # As bytes, since text mode would turn a carriage return into a new line.
    shown = subprocess.run(command, capture_output=True, check=True).stderr.decode()
    assert "\r" not in shown
    assert "1 thread\n" in shown
    assert re.fullmatch(rf"epoch 2/2  step 20/20  {FIGURES}", shown.splitlines()[-1])
