"""Everything that a comparison will do, settled and checked before any of it starts."""

import argparse
import hashlib
import itertools
import json
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..arguments import is_plumbs_device
from ..environments import ENVIRONMENT_OF, ON_RANKS, PLUMB_STACKS, STACKS, interpreter
from ..errors import StackError, UsageError
from ..graphs import Graph
from ..importer.source import Source
from ..protocol import Json
from ..results import Cell
from .benchmark import TimingRules
from .binary import describe, import_model, last_words
from .data import Data, export
from .machine import hardware
from .process import Process
from .run_options import data_arguments, run_rules
from .runner import Greeting, Runner
from .stack_file import read_stack_file
from .stacks import Stack, built_in_stack, on_ranks, python_for
from .timing import STRETCH
from .training_plan import RunRules
from .watcher import if_we_are_killed

MOST_CELLS = 10_000


@dataclass(frozen=True)
class Plan:
    plumb: Path
    # The user's own interpreter, if one was named.
    python: Path | None
    device: str
    device_description: str
    # Of the binary.
    build: dict[str, str]
    stacks: list[Stack]
    settings: list[str]
    workloads: list[Json]
    precisions: list[str]
    # Empty for each workload's own.
    batch_sizes: list[int]
    threads: list[int]
    inference_kinds: list[str]
    rules: TimingRules
    timeout: float
    times_steps: bool
    profiles: bool
    run_rules: RunRules | None
    price_per_hour: float | None
    # For `plumb data export`, and by each workload's name what open_plan() has made of them.
    data_arguments: list[str]
    data: dict[str, Data] = field(default_factory=dict)
    # The study and the stack files.
    files: list[Path] = field(default_factory=list)
    # By each workload's name, for those that came from a model file.
    sources: dict[str, Source] = field(default_factory=dict)

    def cells(self, run: str) -> Iterator[tuple[Cell, Json]]:
        for workload in self.workloads:
            batch_sizes = self.batch_sizes or [workload["batch"]]
            for precision, batch, threads in itertools.product(self.precisions, batch_sizes, self.threads):
                yield Cell(run, workload["name"], precision, batch, threads), {**workload, "batch": batch}

    def digest(self) -> str:
        """Equal for plans whose results may stand in one run. A new build of Plumb changes it."""
        stacks = [
            (
                stack.name,
                stack.command,
                [stack.settings(self.device, workload) for workload in self.workloads],
            )
            for stack in self.stacks
        ]
        contents = {
            "workloads": [_by_content(workload) for workload in self.workloads],
            "sources": [(source, _content(source.path)) for source in self.sources.values()],
        }
        free = dict.fromkeys(("timeout", "price_per_hour", "data_arguments", "files"))
        fields = json.dumps({**vars(self), "stacks": stacks, **contents, **free}, default=repr)
        return hashlib.sha256(fields.encode() + self.plumb.read_bytes()).hexdigest()[:16]


def _content(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _by_content(workload: Json) -> Json:
    """An import lies in another folder in each run, and an import that stays in one may be made anew."""
    if "graph" not in workload:
        return workload
    return {**workload, "graph": [_content(file) for file in Graph(workload).files]}


def _refuse_repeats(names: list[str], kind: str) -> None:
    for position, name in enumerate(names):
        if name in names[:position]:
            raise UsageError(f"two {kind} are named {name!r}; each needs its own name")


def _ask_plumb(options: argparse.Namespace, device: str | None) -> Greeting:
    """For the device, and the thread count: Plumb's honours the container's quota, which others' may not."""
    command = built_in_stack("plumb", options.plumb).command
    if device:
        command += ("--device", device)
    with closing(Process(command, {}, os.sched_getaffinity(0), options.timeout)) as process:
        try:
            return Runner(process).hello()
        except StackError as error:
            if process.exit_status == 2:
                raise UsageError(last_words(error)) from None
            raise


def _without_kernels(plumb: Greeting) -> str:
    """Plumb's description of its device goes on to say how Plumb uses it."""
    if plumb.device == "cpu":
        return f"{hardware()['processor']}, {plumb.build['instruction set']}"
    return plumb.device_description.replace(", tuned kernels", "")


def _open_device(options: argparse.Namespace) -> tuple[str, str, Greeting]:
    """The device's name and description, which hold for every stack, and what Plumb says of itself."""
    device = options.device
    if not device or is_plumbs_device(device):
        try:
            plumb = _ask_plumb(options, device)
            return device or plumb.device, _without_kernels(plumb), plumb
        except UsageError:
            # The frameworks may have a GPU that this build of Plumb cannot use.
            if not device or set(options.stacks) & set(PLUMB_STACKS):
                raise
    return device, device, _ask_plumb(options, "cpu")


def _check_ranks(options: argparse.Namespace, workloads: list[Json], threads: list[int]) -> None:
    ranks = options.ranks
    if others := [name for name in options.stacks if name not in ON_RANKS]:
        raise UsageError(f"--ranks is for {' and '.join(ON_RANKS)}, not for {others[0]}")
    if options.measure != ["step"] or data_arguments(options):
        raise UsageError("--ranks times training steps only; leave out --measure and --data")
    if uneven := [count for count in threads if count % ranks]:
        raise UsageError(f"{ranks} ranks cannot share {uneven[0]} threads equally; see --threads")
    # DistributedDataParallel gives every rank's mean the same weight.
    for batch in options.batch_sizes or [workload["batch"] for workload in workloads]:
        if batch % ranks or batch < 2 * ranks:
            raise UsageError(
                f"{ranks} ranks cannot take equal shares of 2 rows or more from a batch of {batch}"
            )


def _check_workload(workload: Json, batch_sizes: list[int]) -> None:
    name = workload["name"]
    if "graph" not in workload:
        if keys := [key for key in ("freeze", "parameter_groups") if workload.get(key)]:
            raise UsageError(f"{name} has {keys[0]!r}, which the stacks follow only in an imported model")
        return
    graph = Graph(workload)
    for rows in batch_sizes or [workload["batch"]]:
        if not graph.takes(rows):
            least, most = graph.least_rows, graph.most_rows
            limits = f"{least} or more" if most is None else least if least == most else f"{least} to {most}"
            raise UsageError(f"{name} takes batches of {limits} rows, not of {rows}")


def _given_workloads(options: argparse.Namespace) -> list[Json | Source]:
    """Importing takes a while, so all that can be refused without it is refused first."""
    given = [
        Source.parse(one) if Source.is_meant(one) else describe(options.plumb, one)
        for one in options.workloads
    ]
    if any(isinstance(one, Source) or "graph" in one for one in given):
        if options.ranks:
            raise UsageError(
                "--ranks takes no imported model; `mpirun plumb train` runs one on several ranks"
            )
        if data_arguments(options):
            raise UsageError(
                "an imported model is compared on its example batch, so leave out --data; "
                "`plumb import` and `plumb train` train it on data"
            )
    return given


def _imported(
    given: list[Json | Source], options: argparse.Namespace, cleanup: ExitStack
) -> Iterator[tuple[Json, Source | None]]:
    for one in given:
        if isinstance(one, Source):
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="plumb-import-"))
            cleanup.enter_context(if_we_are_killed("rm", "-r", "--", folder))
            yield import_model(options.plumb, one, Path(folder), options.python or python_for("torch")), one
        else:
            yield one, None


def _chosen_python(stack: str, python: Path | None, workloads: list[Json | Source]) -> Path | None:
    """With a model file, --python names the one that has the model's packages, and JAX may be elsewhere."""
    is_for_the_model = stack == "jax" and any(isinstance(one, Source) for one in workloads)
    own = interpreter(ENVIRONMENT_OF["jax"])
    return own if is_for_the_model and own.exists() else python


@contextmanager
def open_plan(options: argparse.Namespace) -> Iterator[Plan]:
    """What was imported or exported for the plan lasts as long as the block."""
    with ExitStack() as cleanup:
        yield cleanup.enter_context(_with_data(_make_plan(options, cleanup)))


def _make_plan(options: argparse.Namespace, cleanup: ExitStack) -> Plan:
    lists = (options.workloads, options.precisions, options.batch_sizes, options.threads)
    if (cells := math.prod(max(len(values), 1) for values in lists)) > MOST_CELLS:
        raise UsageError(f"the grid has {cells:,} cells, and may have {MOST_CELLS:,}")
    if max(options.threads, default=0) > (cores := len(os.sched_getaffinity(0))):
        raise UsageError(f"--threads {max(options.threads)} is more than the {cores} cores that we may use")
    # Otherwise a sound runner could be taken for a hung one.
    if (longest := 2 * STRETCH * options.window) > options.timeout:
        raise UsageError(f"--window {options.window:g} needs a --timeout of {longest:g} or more")

    if "none" in options.measure and len(options.measure) > 1:
        raise UsageError("--measure none cannot go with other kinds")
    if options.profile and ("none" in options.measure or options.ranks or options.gate_only):
        raise UsageError("--profile cannot go with --measure none, --ranks or --gate-only")

    given_workloads = _given_workloads(options)
    stacks = [
        built_in_stack(given, options.plumb, _chosen_python(given, options.python, given_workloads))
        if given in STACKS
        else read_stack_file(Path(given), options.plumb)
        for given in options.stacks
    ]
    _refuse_repeats([stack.name for stack in stacks], "stacks")

    device, description, plumb = _open_device(options)
    threads = plumb.threads
    found = list(_imported(given_workloads, options, cleanup))
    workloads = [workload for workload, _ in found]
    _refuse_repeats([workload["name"] for workload in workloads], "workloads")
    for workload in workloads:
        _check_workload(workload, options.batch_sizes)
    if options.ranks:
        _check_ranks(options, workloads, options.threads or [threads])
        stacks = [on_ranks(stack, options.ranks) for stack in stacks]
    return Plan(
        plumb=options.plumb,
        python=options.python,
        device=device,
        device_description=description,
        build=plumb.build,
        stacks=stacks,
        settings=options.settings,
        workloads=workloads,
        precisions=options.precisions,
        batch_sizes=options.batch_sizes,
        threads=options.threads or [threads],
        inference_kinds=[kind for kind in options.measure if kind not in ("step", "none")],
        rules=TimingRules(options.processes, options.windows, options.window),
        timeout=options.timeout,
        times_steps="none" not in options.measure,
        profiles=options.profile,
        run_rules=run_rules(options, workloads),
        price_per_hour=options.price_per_hour,
        data_arguments=data_arguments(options),
        files=[
            *filter(None, [options.study_file]),
            *(Path(one) for one in options.stacks if one not in STACKS),
        ],
        sources={workload["name"]: source for workload, source in found if source},
    )


@contextmanager
def _with_data(plan: Plan) -> Iterator[Plan]:
    """Reads any data for every workload first, so that what does not fit is refused before anything runs."""
    if not plan.data_arguments:
        yield plan
        return
    with (
        tempfile.TemporaryDirectory(prefix="plumb-data-") as folder,
        if_we_are_killed("rm", "-r", "--", folder),
    ):
        exported = [
            export(plan.plumb, workload, plan.data_arguments, Path(folder, str(index)))
            for index, workload in enumerate(plan.workloads)
        ]
        data = {workload["name"]: found for workload, found in exported}
        yield replace(plan, workloads=[workload for workload, _ in exported], data=data)
