"""Sets the results of `plumb compare` against the speed targets."""

import json
from pathlib import Path

from .outcomes import Status, Verdict, by_exit_status

# Launches bound these. The others spend their time in cuDNN on both sides.
SMALL_WORKLOADS = ("mlp-mnist", "mlp-simple", "mlp-complex", "cnn-mnist", "cnn-simple", "lstm-simple")
# How many times as fast as each of PyTorch's steps Plumb's should be, on an H100.
SMALL_TARGETS = {"default": 5.0, "best": 1.3}
OTHER_TARGETS = {"best": 1.0}


def judge_speed(results_file: Path, exit_status: int, log: str) -> Verdict:
    """A missed target is a figure to report. Only a stack that is wrong or breaks is a failure."""
    if exit_status != 0 and not results_file.exists():
        return by_exit_status(exit_status, log)
    document = json.loads(results_file.read_text())
    results = {(result["stack"], result["setting"]): result for result in document["results"]}
    faults = [result for result in results.values() if result["status"] != "ok"]
    if faults:
        broken = any(result["status"] != "unavailable" for result in faults)
        reasons = "; ".join(f"{r['stack']} ({r['setting']}) {r['status']}: {r['reason']}" for r in faults)
        return Status.FAILED if broken else Status.SKIPPED, reasons
    if exit_status != 0:
        return by_exit_status(exit_status, log)

    plumb = results["plumb", "tuned"]
    if plumb["emulated"]:
        return Status.SKIPPED, f"Plumb only emulates {plumb['precision']} here, so its time means nothing"
    ours = plumb["step_ms"]["median"]
    default, tuned = (results["torch", setting]["step_ms"]["median"] for setting in ("default", "tuned"))
    targets = SMALL_TARGETS if plumb["workload"] in SMALL_WORKLOADS else OTHER_TARGETS
    figures = [f"Plumb {ours:.4g} ms"]
    for name, theirs in {"default": default, "best": min(default, tuned)}.items():
        ratio = theirs / ours
        figures.append(f"{ratio:.2f}× as fast as PyTorch's {name}, {theirs:.4g} ms")
        if name in targets and document["device"] != "cpu":
            figures[-1] += (
                f" (H100 target {targets[name]:g}×: {'met' if ratio >= targets[name] else 'missed'})"
            )
    figures.append(f"PyTorch's tuned setting: {results['torch', 'tuned']['description']}")
    return Status.PASSED, "; ".join(figures)
