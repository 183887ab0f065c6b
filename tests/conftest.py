"""What every Python test shares: the `plumb` fixture and the `full` marker."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# Every command that a test starts sees no GPU, whatever the machine has.
os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and os.environ.get("PLUMB_FULL_TESTS") != "1":
        pytest.skip("long: run tools/check --full, or set PLUMB_FULL_TESTS=1")


@pytest.fixture(scope="session", autouse=True)
def outside_the_checkout(tmp_path_factory):
    """`plumb train` makes runs/ where it is started."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(scope="session")
def plumb_binary(pytestconfig):
    given = os.environ.get("PLUMB_BIN", ROOT / "build/bin/plumb")
    binary = (pytestconfig.invocation_params.dir / given).resolve()
    assert binary.is_file(), f"{binary} is missing: run tools/build, or set PLUMB_BIN"
    return binary


@pytest.fixture(scope="session")
def has_bf16():
    """Whether Plumb's tuned kernels have bfloat16 products on this processor."""
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()


@pytest.fixture(scope="session")
def plumb(plumb_binary):
    """Runs the command. Keywords other than `check`, such as `cwd` and `env`, go to subprocess.run."""

    def run(*args, check=True, **options):
        command = [str(word) for word in (plumb_binary, *args)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        if check:
            assert done.returncode == 0, f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}"
        return done

    return run
