"""Runs the short tests of a CTest preset, except those that have passed here and not changed since.

Run it from the root of the checkout. A test has changed if its command, a program or file that the command
names, a library that they load, or any of the tests' data has. Passes are kept in the build folder, so a
fresh clone runs every test. So does another kind of processor, since the kernels that are tested follow it.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Under tests/, everything else may be data that a test reads.
SOURCE_SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h", ".py", ".pyc"}
# Stands for the libraries that are opened at run time, which ldd does not see.
SYSTEM_LIBRARIES = Path("/etc/ld.so.cache")
PROCESSOR = Path("/proc/cpuinfo")
# NVIDIA's libraries are also looked for along PATH.
READ_BY_TESTS = re.compile(r"PATH$|PLUMB_|GTEST_|LD_|CUDA_|[A-Z]+SAN_OPTIONS")

# An entry of `ctest --show-only=json-v1`.
Test = dict[str, Any]


def shared_inputs() -> list[Path]:
    data = (path for path in Path("tests").rglob("*") if path.suffix not in SOURCE_SUFFIXES)
    return sorted(filter(Path.is_file, [*data, SYSTEM_LIBRARIES]))


def own_inputs(test: Test) -> Iterator[Path]:
    # A test whose program is missing has no command.
    for file in filter(os.path.isfile, test.get("command", [])):
        yield Path(file)
        libraries = subprocess.run(["ldd", file], capture_output=True, text=True, check=False).stdout
        yield from map(Path, re.findall(r"=> (.+) \(0x", libraries))


@functools.cache
def fingerprint(file: Path) -> str:
    return f"{file} {hashlib.sha256(file.read_bytes()).hexdigest()}"


def processor_features() -> list[str]:
    return sorted(set(re.findall(r"^(?:flags|Features)\s*:.*", PROCESSOR.read_text(), re.MULTILINE)))


def key_of(test: Test, shared: list[Path]) -> str:
    variables = sorted(item for item in os.environ.items() if READ_BY_TESTS.match(item[0]))
    files = [fingerprint(file) for file in (*own_inputs(test), *shared)]
    parts = [
        test["name"],
        test.get("command"),
        test.get("properties"),
        variables,
        files,
        processor_features(),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", required=True, help="a test preset of CMakePresets.json")
    parser.add_argument("--build", type=Path, required=True, help="its build folder")
    options = parser.parse_args()
    ctest = ["ctest", "--preset", options.preset, "--label-exclude", "full"]
    record = options.build / "passed-tests.txt"

    shared = shared_inputs()
    tests = json.loads(subprocess.check_output([*ctest, "--show-only=json-v1"]))["tests"]
    keys = {test["name"]: key_of(test, shared) for test in tests}
    passed = record.read_text().split() if record.exists() else []
    unchanged = [name for name, key in keys.items() if key in passed]
    if unchanged:
        print(f"Passed before, and unchanged: {', '.join(unchanged)}", flush=True)
        if len(unchanged) == len(keys):
            return 0
        ctest += ["--exclude-regex", f"^({'|'.join(map(re.escape, unchanged))})$"]
    status = subprocess.run(ctest, check=False).returncode
    if status == 0:
        record.write_text("".join(f"{key}\n" for key in keys.values()))
    return status


if __name__ == "__main__":
    sys.exit(main())
