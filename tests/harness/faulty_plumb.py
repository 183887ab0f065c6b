"""`faulty_plumb.py FAULT BINARY ARGUMENT...` is Plumb, with a fault in the runner of its tuned kernels."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

fault, *command = sys.argv[1:]
if command[1:4] != ["runner", "--kernels", "tuned"]:
    os.execv(command[0], command)

runner = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
skips_left = 3
for line in sys.stdin:
    request = json.loads(line)
    if fault == "hang" and request["op"] == "time":
        Path("hanging.tmp").write_text(f"{os.getpid()} {runner.pid}")
        Path("hanging.tmp").rename("hanging")
        signal.pause()
    if fault == "crash" and request["op"] == "time":
        print("<b>last words</b>", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

    if fault == "overflow" and request["op"] == "step" and skips_left:
        skips_left -= 1
        save_file({"grad.head.bias": np.array([np.inf])}, request["out"])
        print("{}", flush=True)
        continue

    print(json.dumps(request), file=runner.stdin, flush=True)
    reply = json.loads(runner.stdout.readline())

    if fault == "gradient" and request["op"] == "step":
        tensors = load_file(request["out"])
        save_file({**tensors, "grad.head.bias": tensors["grad.head.bias"] * 1.01}, request["out"])
    if fault == "threads" and request["op"] == "hello":
        reply["threads"] += 1
    if fault == "diverge" and request["op"] == "time":
        reply["loss"] = None
    if fault == "skip" and request["op"] == "time":
        reply["skipped_steps"] = request["steps"]
    if fault == "refuse" and request["op"] == "load":
        reply = {"error": "out of memory"}
    print("Welcome!" if fault == "chatter" else json.dumps(reply), flush=True)
