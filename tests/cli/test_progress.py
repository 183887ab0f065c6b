"""What `plumb train` shows while it runs."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

import pytest

FIGURES = r"loss \d+\.\d{4}  [\d,]+ samples/s  \d+:\d\d left"


def on_terminal(command, columns):
    """What the command writes to standard error when that is a terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        # Linux reports the end of a terminal's output as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    return shown.decode()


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
