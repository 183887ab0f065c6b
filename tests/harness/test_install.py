"""`plumb install`, with the real venv and pip on tiny wheels, and runners that only import them."""

import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from plumb_harness.environments import ENVIRONMENT_OF
from plumb_harness.install.programs import has_nvidia_gpu
from plumb_harness.install.requirements import HARNESS_FOLDER, requirements_of

PACKAGES = ("jinja2", "numpy", "nvidia_ml_py", "rich", "safetensors", "scipy", "torch", "keras")
RUNNER = """
import json, os, time, {0}
if stall := os.environ.get("STALL"):
    open(stall, "w").close()
    time.sleep(600)
print(json.dumps(dict(versions=dict({0}={0}.VERSION))))
"""


class Site:
    """A machine with a copy of the harness, a folder of wheels and no index."""

    def __init__(self, root):
        self.root, self.main = root, root / "a cache/plumb/env"
        shutil.copytree(HARNESS_FOLDER, root / "harness")
        for package, module in (("pytorch", "torch"), ("keras", "keras")):
            (root / f"harness/plumb_harness/runners/{package}/__main__.py").write_text(RUNNER.format(module))
        (root / "wheels").mkdir()
        for name in PACKAGES:
            self.publish(name, 100)
        # An interpreter with no packages: the installer must need none, and has no PyTorch to borrow.
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / "bare"], check=True)

    def publish(self, name, version, source=""):
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(self.root / f"wheels/{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"VERSION = '{version}'\n{source}")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(
                f"{info}/RECORD", f"{name}.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"
            )

    def start(self, *arguments, **environment):
        command = [self.root / "bare/bin/python", "-m", "plumb_harness", "install", "--plumb", "plumb"]
        environment |= {
            "PYTHONPATH": str(self.root / "harness"),
            "XDG_CACHE_HOME": str(self.main.parents[1]),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": (self.root / "wheels").as_uri(),
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, *arguments], env=environment, start_new_session=True, **pipes)

    def install(self, *arguments, status=0):
        process = self.start(*arguments)
        printed, said = process.communicate()
        assert process.returncode == status, said
        return printed, said

    def torch_version(self):
        command = [self.main / "bin/python", "-c", "import torch; print(torch.VERSION, end='')"]
        return subprocess.check_output(command, text=True)

    def leftovers(self):
        return [path.name for path in self.main.parent.iterdir() if path.suffix in (".new", ".old")]


@pytest.fixture(scope="module")
def installed_once(tmp_path_factory):
    """Two installs at once, and what each said."""
    site = Site(tmp_path_factory.mktemp("first"))
    processes = [site.start("plumb") for _ in range(2)]
    return site, [(*process.communicate(), process.returncode) for process in processes]


@pytest.fixture
def site(installed_once, tmp_path):
    site = Site(tmp_path)
    shutil.copytree(installed_once[0].main, site.main, symlinks=True)
    return site


def test_of_two_installs_at_once_one_does_the_work(installed_once):
    site, outcomes = installed_once
    assert [(printed, status) for printed, _, status in outcomes] == [("torch: torch 100\n", 0)] * 2
    assert sum("Installing" in said for _, said, _ in outcomes) == 1
    assert str(site.main) in subprocess.check_output([site.main / "bin/pip", "--version"], text=True)
    assert site.leftovers() == []


def test_a_second_install_starts_no_runner(site):
    shutil.rmtree(site.root / "wheels")
    (site.root / "harness/plumb_harness/runners/pytorch/__main__.py").unlink()
    assert site.install("torch") == ("torch: torch 100\n", "")


def test_only_upgrade_changes_what_is_there(site):
    site.publish("torch", 101)
    assert site.install("keras-torch")[0] == "torch: torch 100\nkeras-torch: keras 100\n"
    site.publish("keras", 101)
    site.install("torch", "--upgrade")
    assert site.install("keras-torch") == ("torch: torch 101\nkeras-torch: keras 101\n", "")


def test_a_failure_of_pip_is_reported_and_changes_nothing(site):
    (site.root / "more.txt").write_text("# Nobody has it.\nabsent>=1\n")
    _, said = site.install("torch", "--requirement", site.root / "more.txt", status=1)
    assert "plumb install: env: pip failed" in said
    assert "No matching distribution found for absent" in said
    assert (site.torch_version(), site.leftovers()) == ("100", [])


def test_a_killed_upgrade_changes_nothing_and_is_cleared_up(site):
    site.publish("torch", 101)
    stalled = site.root / "stalled"
    with site.start("torch", "--upgrade", STALL=str(stalled)) as process:
        while not stalled.exists():
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    assert (site.torch_version(), site.leftovers()) == ("100", [".env.new"])
    # As if it had been killed between its two renames.
    site.main.rename(site.main.with_name(".env.old"))
    assert site.install("torch")[0] == "torch: torch 100\n"
    assert (site.torch_version(), site.leftovers()) == ("100", [])


def test_a_package_that_has_gone_is_put_back(site):
    packages = next(site.main.glob("lib/*/site-packages"))
    shutil.rmtree(packages / "torch-100.dist-info")
    (packages / "torch.py").unlink()
    site.install("torch")
    assert site.torch_version() == "100"


@pytest.mark.full
def test_a_release_that_does_not_start_is_not_taken(site):
    site.publish("torch", 101, "raise ImportError('a bad release')")
    _, said = site.install("torch", "--upgrade", status=1)
    assert "the runner of torch does not start" in said
    assert "a bad release" in said
    assert (site.torch_version(), site.leftovers()) == ("100", [])


@pytest.mark.full
def test_a_damaged_environment_is_made_anew(site):
    next(site.main.glob("lib/*/site-packages/torch.py")).unlink()
    assert "made anew" in site.install("torch", "--upgrade")[1]
    assert site.torch_version() == "100"


def test_the_users_pytorch_is_borrowed(tmp_path):
    site = Site(tmp_path)
    site.publish("torch", 99)
    with zipfile.ZipFile(tmp_path / "wheels/torch-99-py3-none-any.whl") as wheel:
        wheel.extractall(next(tmp_path.glob("bare/lib/*/site-packages")))
    assert site.install("torch")[0] == "torch: torch 99\n"
    assert list(site.main.glob("lib/*/site-packages/torch*")) == []


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_bad_calls_and_interpreters(tmp_path):
    site = Site(tmp_path)
    assert "there is no 'caffe'; choose from" in site.install("caffe", status=2)[1]
    assert "absent cannot be read" in site.install("torch", "--requirement", "absent", status=2)[1]
    without_venv = script(tmp_path / "python", '[ "$1" = -c ] || { echo no ensurepip; exit 1; }')
    _, said = site.install("torch", "--python", without_venv, status=1)
    assert "install python3-venv\nno ensurepip" in said
    assert not site.main.exists()


def test_each_device_gets_its_builds(tmp_path, monkeypatch):
    def with_extras(stack, device):
        return {line for line in requirements_of(ENVIRONMENT_OF[stack], [stack], [device]) if "[" in line}

    assert not any(with_extras(stack, "cpu") for stack in ENVIRONMENT_OF)
    assert with_extras("keras-jax", "cuda") == {"jax[cuda12]"}
    assert with_extras("jax", "tpu") == {"jax[tpu]"}
    assert with_extras("tensorflow", "cuda") == {"tensorflow[and-cuda]"}

    monkeypatch.setenv("PATH", str(tmp_path))
    assert not has_nvidia_gpu()
    script(tmp_path / "nvidia-smi", "echo 'GPU 0: a stand-in'")
    assert has_nvidia_gpu()
