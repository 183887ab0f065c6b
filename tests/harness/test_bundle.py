"""The real bundle, unpacked away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.full
def test_the_bundle_runs_elsewhere_on_its_own_libraries(plumb_binary, tmp_path):
    output_of(ROOT / "tools/bundle", tmp_path, env=os.environ | {"PLUMB_BIN": str(plumb_binary)})
    elsewhere = tmp_path / "some node"
    elsewhere.mkdir()
    output_of("tar", "-C", elsewhere, "-xf", tmp_path / "plumb-bundle.tar.xz")
    bundle = elsewhere / "plumb-bundle"

    for program, library in [
        ("bin/plumb", "libopenblas.so.0"),
        ("libexec/plumb/plumb-transfer", "libarchive.so.13"),
    ]:
        loaded = dict(re.findall(r"(\S+) => (.*) \(0x", output_of("ldd", bundle / program)))
        outside = {name for name, path in loaded.items() if not Path(path).resolve().is_relative_to(bundle)}
        assert library in loaded
        assert outside <= {"libc.so.6", "libm.so.6", "libresolv.so.2"}

    packed = shutil.make_archive(str(tmp_path / "images"), "tar", bundle / "share/plumb/fashion-mnist")
    output_of(
        bundle / "bin/plumb", "train", "mlp-mnist", "--data", packed, env={"XDG_CACHE_HOME": str(tmp_path)}
    )

    # -S hides this Python's own packages.
    imports = "import jinja2, pynvml, rich.console, safetensors"
    output_of(sys.executable, "-S", "-c", imports, env={"PYTHONPATH": str(bundle / "share/plumb/harness")})

    for command in ("compare", "install", "report", "sweep"):
        usage = output_of(bundle / "bin/plumb", command, "--help", env={"PLUMB_PYTHON": sys.executable})
        assert f"plumb {command}" in usage
    assert (bundle / "share/plumb/harness/plumb_harness/install/lists/torch.txt").is_file()

    # The time limit is far off, since a busy machine is no fault of the bundle's.
    check = (bundle / "check-gpu", "--device", "cpu", "--seconds", "7200", "--out", "out", "cnn-mnist")
    output_of(*check, cwd=elsewhere, env={"PATH": os.defpath, "PLUMB_PYTHON": sys.executable})
    parts = json.loads((elsewhere / "out/report.json").read_text())["parts"]
    statuses = {part["name"]: part["status"] for part in parts}
    # Few machines let a test read RAPL.
    assert statuses.pop("energy") in ("passed", "skipped")
    assert statuses == {
        **dict.fromkeys(("versions", "verify", "replay", "train", "profile", "speed", "compiled"), "passed"),
        "sanitizer": "skipped",
    }
