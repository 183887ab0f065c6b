"""Runs clang-tidy once on each source of a finished Ninja build, skipping those that have passed before.

Run it from the root of the checkout. A pass is remembered under a hash of all that it depends on, with the
checkout's own path left out, so every clone shares the cache.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path.cwd()

# An entry of compile_commands.json.
Compilation = dict[str, str]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def is_for_nvcc(compilation: Compilation) -> bool:
    return Path(shlex.split(compilation["command"])[0]).name == "nvcc"


def sources_of(file: str, build: Path) -> list[Path]:
    """The file itself, or those that it includes if the build wrote it to compile a folder as one."""
    path = Path(file)
    if not path.is_relative_to(build):
        return [path]
    return [(path.parent / name).resolve() for name in re.findall(r'#include "(.+)"', path.read_text())]


def configs_of(file: str, build: Path) -> list[Path]:
    """The nearest first."""
    configs = (folder / ".clang-tidy" for folder in sources_of(file, build)[0].parents)
    return [config for config in configs if config.exists()]


def one_compilation_per_source(build: Path) -> list[Compilation]:
    """The SIMD sources are compiled once for each instruction set, and clang-tidy would repeat them all."""
    compilations = json.loads((build / "compile_commands.json").read_text())
    # nvcc's options mean nothing to clang-tidy, which meets the .cu sources in their build for the host.
    readable = [entry for entry in compilations if not is_for_nvcc(entry)]
    # A source that the build wrote, and that includes none of ours, has nothing to lint.
    by_sources = {tuple(sources_of(entry["file"], build)): entry for entry in readable}
    return [entry for sources, entry in by_sources.items() if sources]


def files_read(build: Path) -> dict[str, list[str]]:
    """For each object file, its source and every header, as Ninja recorded them."""
    records = (block.splitlines() for block in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"))
    return {
        lines[0].partition(": #deps")[0]: [line.strip() for line in lines[1:]] for lines in records if lines
    }


@functools.cache
def fingerprint(build: Path, name: str) -> str:
    path = (build / name).resolve()
    return f"{path} {hashlib.sha256(path.read_bytes()).hexdigest()}"


def cache_key(compilation: Compilation, build: Path, reads: dict[str, list[str]], version: str) -> str:
    words = shlex.split(compilation["command"])
    configs = configs_of(compilation["file"], build)
    files = reads[words[words.index("-o") + 1]] + [str(config) for config in configs]
    parts = [version, *words, *(fingerprint(build, name) for name in files)]
    return hashlib.sha256("\n".join(parts).replace(str(ROOT), ".").encode()).hexdigest()


def lint(source: str, database: Path, passed: Path) -> bool:
    config = configs_of(source, database.parent)[0]
    command = [CLANG_TIDY, "--quiet", f"--config-file={config}", "-p", str(database), source]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode == 0:
        passed.touch()
    else:
        print(done.stdout, flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("paths", type=Path, nargs="*", help="lint only the sources in these files or folders")
    options = parser.parse_args()
    build = options.build.resolve()
    options.cache.mkdir(parents=True, exist_ok=True)

    compilations = one_compilation_per_source(build)
    if options.paths:
        compilations = [
            entry
            for entry in compilations
            if any(
                source.is_relative_to(path.resolve())
                for source in sources_of(entry["file"], build)
                for path in options.paths
            )
        ]
        if not compilations:
            parser.error("the build has no source in those paths")
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(compilations))

    reads, version = files_read(build), output_of(CLANG_TIDY, "--version").splitlines()[0]
    passes = {
        entry["file"]: options.cache / cache_key(entry, build, reads, version) for entry in compilations
    }
    due = [source for source, passed in passes.items() if not passed.exists()]
    print(f"{len(due)} of {len(passes)} sources to lint", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(lambda source: lint(source, database, passes[source]), due)).count(False)
    if failures:
        print(f"clang-tidy found faults in {failures} sources", file=sys.stderr)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
