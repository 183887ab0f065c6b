"""tools/support/changed_tests.py, on a small project of its own."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "tools/support/changed_tests.py"
PRESETS = {
    "version": 3,
    "configurePresets": [{"name": "p", "generator": "Ninja", "binaryDir": "${sourceDir}/build"}],
    "testPresets": [{"name": "p", "configurePreset": "p", "execution": {"noTestsAction": "error"}}],
}
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(small NONE)
enable_testing()
add_test(NAME script COMMAND sh ${PROJECT_SOURCE_DIR}/script.sh)
add_test(NAME program COMMAND ${PROJECT_SOURCE_DIR}/program)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "CMakePresets.json").write_text(json.dumps(PRESETS))
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "script.sh").write_text("exit 0")
    (tmp_path / "tests").mkdir()
    build_library(tmp_path, status=0)
    compile_c(tmp_path, "int status(); int main() { return status(); }", "program", "-L.", "-lstatus")
    subprocess.run(["cmake", "--preset", "p"], cwd=tmp_path, capture_output=True, check=True)
    return tmp_path


def compile_c(folder, source, output, *options):
    command = ["cc", "-xc", "-", "-o", output, f"-Wl,-rpath,{folder}", *options]
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)


def build_library(folder, status):
    compile_c(folder, f"int status() {{ return {status}; }}", "libstatus.so", "-shared", "-fPIC")


def run(project):
    """Whether all passed, and the tests that were started."""
    command = [sys.executable, SCRIPT, "--preset", "p", "--build", "build"]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    return done.returncode == 0, {line.split()[-1] for line in done.stdout.splitlines() if " Start " in line}


def test_only_what_has_changed_or_failed_is_run_again(project, monkeypatch):
    both = {"script", "program"}
    assert run(project) == (True, both)
    assert run(project) == (True, set())

    (project / "script.sh").write_text("true")
    assert run(project) == (True, {"script"})
    (project / "tests/sample.bin").write_text("data")
    assert run(project) == (True, both)
    monkeypatch.setenv("GTEST_FILTER", "Some.*")
    assert run(project) == (True, both)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{project}")
    assert run(project) == (True, both)

    build_library(project, status=1)
    assert run(project) == run(project) == (False, {"program"})
    (project / "program").unlink()
    assert run(project) == (False, {"program"})


def test_a_pass_holds_only_for_a_processor_with_the_same_features(tmp_path):
    key_of = runpy.run_path(str(SCRIPT))["key_of"]
    processor = key_of.__globals__["PROCESSOR"] = tmp_path / "cpuinfo"

    def key(megahertz, flags):
        processor.write_text(f"cpu MHz\t: {megahertz}\nflags\t\t: {flags}\n")
        return key_of({"name": "kernels"}, shared=[])

    assert key(2000, "avx2") == key(3000, "avx2") != key(2000, "avx2 avx512f")
