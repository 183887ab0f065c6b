"""`faulty_plumb.py FAULT [MOMENT] --device ...` is Plumb's runner with a fault.

A crash or a hang comes at its MOMENT, `op` or `op:workload`, unless there is a file `mended`.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

SCALES = {"gradient": 1.01, "halved": 0.5}

split = sys.argv.index("--device")
fault, *moment = sys.argv[1:split]
runner = subprocess.Popen(
    [os.environ["PLUMB_BIN"], "runner", *sys.argv[split:]],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    text=True,
)
unanswered = 0


def send(request):
    global unanswered
    print(json.dumps(request), file=runner.stdin, flush=True)
    unanswered += 1


def ask(request):
    global unanswered
    send(request)
    replies = [runner.stdout.readline() for _ in range(unanswered)]
    unanswered = 0
    return json.loads(replies[-1])


def crash():
    """Plumb's process lives on, and a child holds our output open."""
    subprocess.Popen(["sleep", "600"])
    print("<b>last words</b>", file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def hang():
    Path(f"{os.getpid()}.tmp").write_text(f"{os.getpid()} {runner.pid}")
    Path(f"{os.getpid()}.tmp").rename("hanging")
    signal.pause()


def is_the_moment(request):
    names = (request["op"], f"{request['op']}:{workload}")
    return moment[0] in names and not Path("mended").exists()


def timed(request):
    start = time.perf_counter()
    if fault == "early-clock":
        send(request | {"steps": 1})
        return {"seconds": time.perf_counter() - start, "value": ask(request)["value"]}
    if fault == "early-answer":
        # As with a device whose queue takes the second half of the work.
        reply = ask(request)
        send(request)
        return reply | {"seconds": time.perf_counter() - start}
    if fault == "no-work":
        return {"seconds": 1e-9, "value": 0}
    changes = {"diverge": {"value": None}, "skip": {"skipped_steps": request["steps"]}}
    return ask(request) | changes.get(fault, {})


workload, skips_left = "", 3
for line in sys.stdin:
    request = json.loads(line)
    op = request["op"]
    if op == "load":
        workload = json.loads(Path(request["workload"]).read_text())["name"]
        options = request["options"]
    if moment and is_the_moment(request):
        {"crash": crash, "hang": hang}[fault]()

    if op == "load" and (fault == "refuse" or request["options"].get("refuse")):
        reply = {"error": "out of memory"}
    elif op == "load" and fault == "needs-flavour" and "FLAVOUR" not in os.environ:
        reply = {"error": "no flavour"}
    elif op == "step" and fault == "overflow" and skips_left:
        skips_left -= 1
        save_file({"grad.head.bias": np.array([np.inf])}, request["out"])
        reply = {}
    else:
        reply = timed(request) if op == "time" else ask(request)

    if op == "step" and fault in SCALES:
        tensors = load_file(request["out"])
        save_file(tensors | {"grad.head.bias": tensors["grad.head.bias"] * SCALES[fault]}, request["out"])
    if op in ("time", "infer") and "delay" in options:
        # Milliseconds a step, by the kind of timing.
        seconds = (
            options["delay"].get("latency" if request.get("wait_each") else op, 0) * request["steps"] / 1000
        )
        time.sleep(seconds)
        reply["seconds"] += seconds
    if op == "predict" and options.get("negate"):
        save_file({"output": -load_file(request["out"])["output"]}, request["out"])
    if op == "load" and "description" in reply:
        reply["description"] += f" {os.environ.get('FLAVOUR', 'plain')}"
    if op == "hello":
        reply["threads"] += fault == "threads"
        reply["versions"]["flavour"] = os.environ.get("FLAVOUR", "plain")
    print("Welcome!" if fault == "chatter" else json.dumps(reply), flush=True)
