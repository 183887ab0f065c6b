"""Times each tuned stack of a finished comparison beside its script in bench/harness/by_hand, in turns.

PYTHONPATH=bench/harness python tools/support/measure_by_hand.py runs/compare mlp-complex cnn-simple
"""

import argparse
import os
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from plumb_harness.compare import timing
from plumb_harness.compare.inputs import Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.options import parse
from plumb_harness.compare.plan import Plan, open_plan
from plumb_harness.compare.process import Process
from plumb_harness.compare.stacks import python_for
from plumb_harness.results import Result
from plumb_harness.results_file import read_results

ROOT = Path(__file__).resolve().parents[2]
TURNS, WINDOW_SECONDS = 11, 0.25


def script_command(result: Result) -> list[str]:
    framework, _, rest = result.stack.partition("-")
    script = ROOT / f"bench/harness/by_hand/{framework}_script.py"
    backend = ["--backend", rest] if framework == "keras" else []
    return [
        str(python_for(result.stack)),
        str(script),
        result.workload,
        "--threads",
        str(result.threads),
        *backend,
    ]


def times_of(plan: Plan, inputs: Inputs, result: Result) -> list[tuple[float, float]]:
    """The stack's milliseconds a step and the script's, in each turn."""
    (stack,) = (stack for stack in plan.stacks if stack.name == result.stack)
    (variant,) = (
        v for v in stack.settings("cpu", inputs.given_workload)["tuned"] if v.name == result.variant
    )
    with (
        closing(Launcher("cpu", "fp32", result.threads, plan.timeout)) as launcher,
        closing(Process(script_command(result), {}, os.sched_getaffinity(0), plan.timeout)) as script,
    ):
        runner, _ = launcher.start(stack.command, variant)
        runner.load(inputs.timed, variant.options)
        runner.time(2)
        script.receive("ready")
        steps = timing.steps_for(runner.time, WINDOW_SECONDS)
        times = []
        for _ in range(TURNS):
            ours = timing.take_sample(runner.process, runner.time, steps)[0].milliseconds
            times.append((ours, float(script.exchange(str(steps), "steps"))))
            timing.settle(script)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--with", dest="stacks", default="", help="only these, separated by commas")
    parser.add_argument("--plumb", default=ROOT / "build/bin/plumb")
    options = parser.parse_args()
    tuned = [
        result
        for result in read_results(options.results).results
        if result.ok and result.setting == "tuned" and result.stack != "plumb"
        if not options.stacks or result.stack in options.stacks.split(",")
    ]
    with open_plan(parse(["--plumb", str(options.plumb), "--device", "cpu", *options.workloads])) as plan:
        for workload in plan.workloads:
            name = workload["name"]
            with tempfile.TemporaryDirectory() as folder:
                inputs = Inputs(plan.plumb, workload, Path(folder), source=plan.sources.get(name))
                for result in (result for result in tuned if result.workload == name):
                    times = times_of(plan, inputs, result)
                    stack, script = map(statistics.median, zip(*times, strict=True))
                    ratio = statistics.median(ours / theirs for ours, theirs in times)
                    print(
                        f"{name}, {result.stack}: {stack:.3g} ms, script {script:.3g}, ratio {ratio:.2f}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
