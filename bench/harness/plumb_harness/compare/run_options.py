"""The options of `plumb compare` for real data and whole training runs."""

import argparse
import re
from typing import Any

from ..arguments import Parser, count, positive, price
from ..errors import UsageError
from ..protocol import Json
from ..results_training import Goal
from ..significance import require_scipy
from .training_plan import RunRules

SEEDS = [1, 2, 3, 4, 5]
MOST_SEEDS = 100
EPOCHS_FOR_A_TARGET = 100
# In one run. Each is stored.
MOST_EVALUATIONS = 10_000

# Passed to `plumb data export` as they were typed. It checks their values, and their number.
_DATA_OPTIONS = {
    "--validation": "SHARE",
    "--word-vectors": "FILE",
    "--image-memory": "MIB",
    "--classes": "NAMES",
    "--encoding": "NAME",
    "--tokens": "KIND",
    **dict.fromkeys(("--pixel-scale", "--target-scale"), "DIVISOR"),
    **dict.fromkeys(("--target", "--text", "--time", "--ignore"), "COLUMN"),
    **dict.fromkeys(("--categories", "--numbers", "--unscaled"), "COLUMN"),
    "--separator": "CHARACTER",
    "--header": "LINE",
    "--decimal": "MARK",
    "--date-order": "ORDER",
    **dict.fromkeys(("--gaps", "--repeats", "--na", "--totals", "--quotes", "--time-numbers"), "RULE"),
}
_RUN_OPTIONS = ("--seeds", "--evaluations", "--all-epochs", "--price-per-hour")


def _seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part.strip())
        if not (found and (span := range(int(found[1]), int(found[2] or found[1]) + 1))):
            raise argparse.ArgumentTypeError(f"{part!r} is not a seed, such as 7, or a range, such as 1-5")
        if len(seeds) + len(span) > MOST_SEEDS:
            raise argparse.ArgumentTypeError(f"there may be at most {MOST_SEEDS} seeds")
        seeds += span
    return list(dict.fromkeys(seeds))


def add_run_options(parser: Parser) -> None:
    add = parser.add_argument_group("real data; `plumb train --help` explains these").add_argument
    add("--data", metavar="PATH", help="a folder, file or archive (random batches)")
    for option, meaning in _DATA_OPTIONS.items():
        add(option, action="append", metavar=meaning)

    group = parser.add_argument_group("whole training runs on that data")
    add = group.add_mutually_exclusive_group().add_argument
    accuracy = positive(1, "an accuracy above 0 and at most 1, such as 0.85")
    add(
        "--target-accuracy", type=accuracy, metavar="A", help="train until the test accuracy, 0 to 1, is this"
    )
    add("--target-loss", type=positive(1e9, "a loss above 0"), metavar="L", help="or until the test loss is")
    add = group.add_argument
    add(
        "--epochs",
        type=count,
        metavar="N",
        help=f"train this long; with a target, at most ({EPOCHS_FOR_A_TARGET})",
    )
    add("--all-epochs", action="store_true", default=None, help="go on after reaching the target")
    add("--evaluations", type=count, metavar="N", help="in each epoch (1)")
    add("--seeds", type=_seeds, metavar="S,...", help=f"a run for each ({SEEDS[0]}-{SEEDS[-1]})")
    add("--price-per-hour", type=price, metavar="PRICE", help="of this machine, in any currency")


def _given(options: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: vars(options)[name[2:].replace("-", "_")] for name in names}
    return {name: value for name, value in values.items() if value is not None}


def data_arguments(options: argparse.Namespace) -> list[str]:
    """For `plumb data export`. Empty for random batches."""
    given = _given(options, tuple(_DATA_OPTIONS))
    if options.data in (None, "synthetic"):
        if given:
            raise UsageError(f"{next(iter(given))} needs a data set in --data")
        return []
    pairs = [("--data", options.data), *((name, value) for name in given for value in given[name])]
    return [word for pair in pairs for word in pair]


def _check_workload(workload: Json, goal: Goal) -> None:
    name = workload["name"]
    if goal.accuracy and workload["loss"] != "cross_entropy":
        raise UsageError(f"{name} predicts numbers, not classes, so it has no accuracy; use --target-loss")
    if workload.get("augment"):
        raise UsageError(
            f"{name} has 'augment', which whole runs cannot give every stack alike; remove it from the file"
        )


def run_rules(options: argparse.Namespace, workloads: list[Json]) -> RunRules | None:
    """None if no whole runs were asked for."""
    if not (goals := _given(options, ("--epochs", "--target-accuracy", "--target-loss"))):
        needing = [*_given(options, _RUN_OPTIONS), *(["--measure none"] if "none" in options.measure else [])]
        if needing:
            raise UsageError(
                f"{needing[0]} is for whole runs; add --data, with --epochs or --target-accuracy"
            )
        return None
    if not data_arguments(options):
        raise UsageError(f"{next(iter(goals))} needs a data set to train on; add --data PATH")
    if options.all_epochs and not options.epochs:
        raise UsageError("--all-epochs needs --epochs")
    goal = Goal(options.epochs or EPOCHS_FOR_A_TARGET, options.target_accuracy, options.target_loss)
    rules = RunRules(goal, options.seeds or SEEDS, options.evaluations or 1, bool(options.all_epochs))
    if goal.epochs * rules.evaluations > MOST_EVALUATIONS:
        raise UsageError(f"--epochs times --evaluations may be at most {MOST_EVALUATIONS:,}")
    for workload in workloads:
        _check_workload(workload, goal)
    if len(rules.seeds) > 1:
        require_scipy()
    return rules
