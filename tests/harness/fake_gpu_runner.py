"""`fake_gpu_runner.py GPU_FOLDER [hang|crash] ...` is a runner whose steps cost what the fake GPU's caps say.

A step takes a millijoule for each watt of the power limit, and half as much under a clock cap. A fault comes
once both caps are set.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

gpu, fault = Path(sys.argv[1]), sys.argv[2]


def state(name):
    return int((gpu / name).read_text().split()[-1])


def take_steps(steps):
    began, watts = time.perf_counter(), state("limit") // 1000
    if state("clock") and watts < 300:
        if fault == "crash":
            sys.exit(3)
        if fault == "hang":
            Path("hanging").touch()
            signal.pause()
    energy = state("energy") + steps * watts // (2 if state("clock") else 1)
    with (gpu / "energy").open("a") as file:
        os.write(file.fileno(), f"{energy}\n".encode())
    time.sleep(steps / 1000)
    return {"seconds": time.perf_counter() - began, "value": 1}


for line in sys.stdin:
    request = json.loads(line)
    greeting = {"protocol": 1, "threads": 1, "versions": {"<b>fake": "1"}, "description": ""}
    print(json.dumps(take_steps(request["steps"]) if request["op"] == "time" else greeting), flush=True)
