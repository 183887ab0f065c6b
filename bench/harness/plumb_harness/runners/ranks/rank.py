"""What mpirun starts: it gives one rank its cores, device and pipes, and then becomes its runner."""

import json
import os
import sys
from pathlib import Path


def become_rank(folder: Path) -> None:
    launch = json.loads((folder / "launch.json").read_text())
    rank, ranks = int(os.environ["OMPI_COMM_WORLD_RANK"]), int(os.environ["OMPI_COMM_WORLD_SIZE"])
    # mpirun gives each rank a process group of its own, but the harness pauses, measures and ends one group.
    os.setpgid(0, launch["group"])
    threads = launch["threads"]
    os.sched_setaffinity(0, launch["cores"][rank * threads : (rank + 1) * threads])
    os.dup2(os.open(folder / f"{rank}.requests", os.O_RDONLY), sys.stdin.fileno())
    os.dup2(os.open(folder / f"{rank}.replies", os.O_WRONLY), sys.stdout.fileno())

    device = launch["device"]
    if device.startswith("cuda"):
        device = f"cuda:{int(device.partition(':')[2] or 0) + rank}"
    # PyTorch's own names, but for the last.
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks), PLUMB_RENDEZVOUS=str(folder / "rendezvous"))
    command = [*launch["command"], "--device", device, "--threads", str(threads)]
    os.execvp(command[0], command)


if __name__ == "__main__":
    become_rank(Path(sys.argv[1]))
