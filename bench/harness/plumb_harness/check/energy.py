"""The energy part of `check-gpu`. `python -m plumb_harness.check.energy DEVICE` watches a GPU's counter."""

import json
import sys
import time
from pathlib import Path

from ..meters.counter import Counter, MeterError
from ..meters.gpu import Gpu, pci_address
from .outcomes import Status, Verdict, by_exit_status

WATCH_SECONDS = 2
# The meter's shortest window is only long enough for a counter that moves at least this often in it.
FEWEST_STEPS = 25
_NO_METER = "no meter: "


def judge_counter(exit_status: int, log: str) -> Verdict:
    status, summary = by_exit_status(exit_status, log)
    return Status.SKIPPED if summary.startswith(_NO_METER) else status, summary


def judge_reading(out: Path, exit_status: int, log: str) -> Verdict:
    """Of `plumb sweep` with one setting. A node may lack a meter, but one that it has must give a figure."""
    if exit_status != 0 and not (out / "sweep.json").exists():
        return by_exit_status(exit_status, log)
    document = json.loads((out / "sweep.json").read_text())
    meter, (result,) = document["meter"], document["results"]
    if result["status"] != "ok":
        return Status.FAILED if result["status"] == "failed" else Status.SKIPPED, result["reason"]
    if exit_status != 0:
        return by_exit_status(exit_status, log)
    if not (joules := result["per_sample"]["joules"]):
        return Status.FAILED if meter["found"] else Status.SKIPPED, meter["reason"]
    idle = f", and {meter['idle_watts']:.0f} W when idle" if meter["idle_watts"] else ""
    figures = f"{1000 * joules['median']:.3g} mJ a sample at {result['mean_watts']:.0f} W{idle}"
    return Status.PASSED, "; ".join(filter(None, [figures, " and ".join(meter["parts"]), meter["reason"]]))


def _watch(counter: Counter) -> int:
    readings, began = {counter.read()}, time.monotonic()
    while (seconds := time.monotonic() - began) < WATCH_SECONDS:
        time.sleep(0.005)
        readings.add(counter.read())
    steps, watts = len(readings) - 1, (max(readings) - min(readings)) / seconds
    print(f"{counter.part}: the counter moved {steps} times in {seconds:.1f} s, at {watts:.0f} W")
    return int(steps / seconds * counter.shortest_window < FEWEST_STEPS)


if __name__ == "__main__":
    try:
        sys.exit(_watch(Gpu(pci_address(sys.argv[1])).counter()))
    except MeterError as error:
        print(f"{_NO_METER}{error}")
