"""`plumb import` from its arguments to its exit status."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from ..arguments import Parser, program
from .folder import WORKLOAD
from .source import Source


def main(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="plumb import", description="Turn a PyTorch model into a workload.", allow_abbrev=False
    )
    parser.add_argument(
        "file", metavar="FILE.py[:NAME]", help="a model file, and its function if that is not build"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument(
        "--python", type=program, metavar="EXE", help="the interpreter that has the model's packages"
    )
    parser.add_argument("--plumb", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    source = Source.parse(options.file)
    if options.python and options.python != Path(sys.executable):
        command = [
            "-m",
            "plumb_harness",
            "import",
            "--plumb",
            options.plumb,
            f"--out={options.out}",
            "--",
            options.file,
        ]
        os.execv(options.python, [options.python, *command])

    # Only now, since PyTorch takes seconds to load, and the first interpreter may lack it.
    from .model import import_model

    for note in import_model(source, options.out, options.plumb):
        print(f"{source.path.name}: {note}", file=sys.stderr)
    workload = shlex.quote(str(options.out / WORKLOAD))
    print(f"wrote {workload}; try: plumb train {workload} --data synthetic")
    return 0
