import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import plumb_harness
from harness.fake_nvidia import FakeNvidia, build_libraries
from plumb_harness.environments import ENVIRONMENT_OF, cache_folder

TINY = {
    "name": "tiny",
    "input": [2, 8, 8],
    "layers": [
        {"type": "conv2d", "channels": 4, "kernel": 3, "stride": 2, "padding": 1},
        {"type": "batch_norm"},
        {"type": "relu"},
        {"type": "max_pool2d", "kernel": 2},
        {"type": "flatten"},
        {"type": "dropout", "rate": 0.5},
        {"type": "linear", "name": "head", "features": 3},
    ],
    "loss": "cross_entropy",
    "optimizer": {"type": "adam"},
    "batch": 4,
}
BRIEFLY = "--processes 1 --windows 2 --window 0.002 --measure step --threads 1 --device cpu --out out"
CORES = sorted(os.sched_getaffinity(0))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """A runner gets the first core that the harness may use, which must differ from worker to worker."""
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and not item.get_closest_marker("all_cores"):
        os.sched_setaffinity(0, [CORES[int(worker.removeprefix("gw")) % len(CORES)]])
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    os.sched_setaffinity(0, CORES)
    return (yield)


class Harness:
    """Runs `python -m plumb_harness compare` in a folder of its own that holds `tiny.json`."""

    def __init__(self, binary, folder, cache):
        self.binary, self.folder = binary, folder
        self.usual_options = BRIEFLY.split()
        for name in ("home", "tmp"):
            (folder / name).mkdir()
        self.environment = os.environ | {
            "PYTHONPATH": str(Path(plumb_harness.__file__).parent.parent),
            "XDG_CACHE_HOME": str(cache),
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
        }
        self.write_workload()

    def write(self, name, document):
        (self.folder / name).write_text(json.dumps(document))
        return name

    def write_workload(self, **changes):
        self.write("tiny.json", TINY | changes)

    def hide(self, module):
        hidden = self.folder / "hidden"
        hidden.mkdir(exist_ok=True)
        (hidden / f"{module}.py").write_text(f"raise ModuleNotFoundError('not here', name='{module}')")
        self.environment["PYTHONPATH"] += f":{hidden}"

    def plant(self, *fault, script="faulty_plumb.py", python="{python}", **settings):
        """Writes the file of a stack named `faulty`."""
        command = [str(python), str(Path(__file__).with_name(script)), *fault]
        return self.write("faulty.json", {"command": command, **settings})

    def start(self, *args, **options):
        command = [sys.executable, "-m", "plumb_harness", "compare", "--plumb", self.binary]
        return subprocess.Popen(
            [*command, *self.usual_options, *args],
            cwd=self.folder,
            env=self.environment | {"PLUMB_BIN": str(self.binary)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def run(self, *args, **options):
        process = self.start(*args, **options)
        stdout, stderr = process.communicate()
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def document(self):
        return json.loads((self.folder / "out/results.json").read_text())

    def results(self, *keys):
        """Whole, or each as a tuple of those keys' values."""
        results = self.document()["results"]
        return [tuple(result[key] for key in keys) for result in results] if keys else results

    def page(self):
        return (self.folder / "out/report.html").read_text()

    def litter(self):
        return [*(self.folder / "home").iterdir(), *(self.folder / "tmp").iterdir()]


@pytest.fixture(scope="session")
def new_cache(tmp_path_factory):
    """Makes an XDG_CACHE_HOME that has the installed environments, and nothing else of the user's."""
    installed = [cache_folder().absolute() / name for name in set(ENVIRONMENT_OF.values())]

    def make():
        home = tmp_path_factory.mktemp("cache")
        (home / "plumb").mkdir()
        for environment in filter(Path.exists, installed):
            (home / "plumb" / environment.name).symlink_to(environment)
        return home

    return make


@pytest.fixture(scope="session")
def shared_cache(new_cache):
    """So that each reference is computed once."""
    return new_cache()


@pytest.fixture(scope="session")
def missing_stack():
    def report(reason):
        (pytest.fail if os.environ.get("PLUMB_ALL_STACKS") == "1" else pytest.skip)(reason)

    return report


@pytest.fixture(scope="session")
def nvidia_libraries(tmp_path_factory):
    return build_libraries(tmp_path_factory.mktemp("nvidia"))


@pytest.fixture
def nvidia(nvidia_libraries, tmp_path):
    return FakeNvidia(nvidia_libraries, tmp_path / "gpus")


@pytest.fixture
def harness(plumb_binary, tmp_path, shared_cache):
    return Harness(plumb_binary, tmp_path, shared_cache)


@pytest.fixture
def torchless(harness, new_cache):
    """With no PyTorch and no cached reference, and so no gate."""
    harness.hide("torch")
    harness.environment["XDG_CACHE_HOME"] = str(new_cache())
    return harness
