import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import plumb_harness

TINY = {
    "name": "tiny",
    "input": [2, 8, 8],
    "layers": [
        {"type": "conv2d", "channels": 4, "kernel": 3},
        {"type": "batch_norm"},
        {"type": "relu"},
        {"type": "max_pool2d", "kernel": 2},
        {"type": "flatten"},
        {"type": "dropout", "rate": 0.5},
        {"type": "linear", "name": "head", "features": 3},
    ],
    "loss": "cross_entropy",
    "optimizer": {"type": "adam"},
    "schedule": {"type": "cosine", "warmup_steps": 2},
    "clip_norm": 1,
    "batch": 4,
}


class Harness:
    """Runs `python -m plumb_harness compare` briefly, in a folder of its own that holds `tiny.json`."""

    BRIEFLY = ("--rounds", "2", "--window", "0.01", "--out", "out", "--device", "cpu")

    def __init__(self, binary, folder):
        self.binary, self.folder = binary, folder
        self.write_workload()

    def write_workload(self, **changes):
        (self.folder / "tiny.json").write_text(json.dumps(TINY | changes))

    def hide(self, module):
        """The working folder comes first on Python's path."""
        (self.folder / f"{module}.py").write_text(f"raise ModuleNotFoundError('not here', name='{module}')")

    def plant(self, fault):
        command = [sys.executable, str(Path(__file__).with_name("faulty_plumb.py")), fault, str(self.binary)]
        self.binary = self.folder / "plumb"
        self.binary.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        self.binary.chmod(0o755)

    def start(self, *args, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "plumb_harness", "compare", "--plumb", self.binary, *self.BRIEFLY, *args],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(Path(plumb_harness.__file__).parent.parent)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def run(self, *args):
        process = self.start(*args)
        stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def document(self):
        return json.loads((self.folder / "out/results.json").read_text())

    def results(self):
        return self.document()["results"]

    def page(self):
        return (self.folder / "out/report.html").read_text()


@pytest.fixture
def harness(plumb_binary, tmp_path):
    return Harness(plumb_binary, tmp_path)


@pytest.fixture
def torchless(harness):
    """Much quicker, for what does not need the gate."""
    harness.hide("torch")
    return harness
