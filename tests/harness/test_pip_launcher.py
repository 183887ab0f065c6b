"""The command as pip installs it, with a script in place of the binary."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def launch(tmp_path):
    prefix = Path(shutil.copytree(ROOT / "tools/python", tmp_path / "site"), "plumb/prefix")
    for folder in ("bin", "share/plumb"):
        (prefix / folder).mkdir(parents=True)
    (prefix / "share/plumb/harness").symlink_to(ROOT / "bench/harness")
    (prefix / "bin/plumb").write_text('#!/bin/sh\necho "the binary got: $*" >&2; exit 2\n')
    (prefix / "bin/plumb").chmod(0o755)
    (tmp_path / "argparse.py").write_text("raise SystemExit('the wrong module')")

    def run(*arguments, **variables):
        environment = {"PATH": os.defpath, "PYTHONPATH": str(tmp_path / "site"), **variables}
        command = [sys.executable, "-m", "plumb", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 2, done.stderr
        return done.stderr

    return run


def test_the_harness_starts_without_the_binary_and_then_calls_it(launch):
    assert launch("compare", "vgg16") == "plumb compare: the binary got: describe --json -- vgg16\n"


def test_other_commands_and_other_interpreters_are_left_to_the_binary(launch):
    assert launch("train", "vgg16") == "the binary got: train vgg16\n"
    assert launch() == "the binary got: \n"
    assert launch("compare", "vgg16", PLUMB_PYTHON="other") == "the binary got: compare vgg16\n"
