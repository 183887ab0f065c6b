"""python -m plumb_harness.runners.ranks RANKS RUNNER_COMMAND... --device D --threads ALL_THREADS"""

import argparse
import json
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from .answers import Answers
from .job import Job


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--device", required=True)
    parser.add_argument("--threads", type=int, required=True)
    options, command = parser.parse_known_args(sys.argv[2:])
    ranks = int(sys.argv[1])
    if not shutil.which("mpirun"):
        for _ in sys.stdin:
            print(json.dumps({"unavailable": "there is no mpirun; install Open MPI"}), flush=True)
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Job(ranks, command, options.device, options.threads, Path(folder))) as job,
    ):
        answers = Answers(job, ranks, Path(folder))
        for line in sys.stdin:
            print(json.dumps(answers.to(json.loads(line))), flush=True)


main()
