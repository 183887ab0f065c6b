import itertools
import json

import pytest
from safetensors.numpy import load_file

from cli import samples


@pytest.fixture
def mlp(tmp_path):
    return samples.write_workload(tmp_path / "mlp.json", samples.MLP)


@pytest.fixture
def idx(tmp_path):
    return samples.write_idx_set(tmp_path / "my digits")


@pytest.fixture
def export(plumb, tmp_path):
    """What `plumb data export` writes, by each file's stem."""
    numbers = itertools.count()

    def run(workload, data, *options):
        out = tmp_path / f"export {next(numbers)}"
        plumb("data", "export", workload, "--data", data, *options, "--out", out)
        return {
            file.stem: json.loads(file.read_text()) if file.suffix == ".json" else load_file(file)
            for file in out.iterdir()
        }

    return run


@pytest.fixture
def fails(plumb):
    """Checks that a call ends with the status, prints no result, and gives one message with all the parts."""

    def check(arguments, *parts, status=2, **options):
        done = plumb(*arguments, check=False, **options)
        assert done.returncode == status, done.stderr
        *progress, message = done.stderr.splitlines()
        if status == 2:
            assert (progress, done.stdout) == ([], "")
        assert message.startswith("plumb: ")
        assert [part for part in parts if str(part) not in message] == [], message

    return check
