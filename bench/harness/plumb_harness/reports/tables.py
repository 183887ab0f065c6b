"""The tables that the terminal, Markdown and the page share, as plain text."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..results import Result, Run
from .notes import ceiling_flag
from .ranking import Headline, Ranking, best_by_stack, median, shows_steps, standing
from .text import counted, interval, lead, machine, number, percent, times


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    # How many columns hold names. The rest hold figures.
    names: int = 1

    def only(self, columns: Sequence[int]) -> "Table":
        header, *rows = ([row[column] for column in columns] for row in (self.header, *self.rows))
        return Table(header, rows, self.names)


def without_empty_columns(table: Table) -> Table:
    kept = [i for i in range(len(table.header)) if i < table.names or any(row[i] for row in table.rows)]
    return table.only(kept)


def headline_table(ranking: Ranking, headline: Headline) -> Table:
    """It has no rows for one cell, of which the answer says as much."""
    leads = [(ranking.names[cell], pair.theirs.label, pair.lead) for cell, pair in headline.pairs.items()]
    leads = [*leads, ("Geometric mean", "", headline.lead)] if len(leads) > 1 else []
    rows = [[case, other, lead(ratio), times(ratio.median), interval(ratio)] for case, other, ratio in leads]
    header = ["Workload", "Against", f"{headline.subject} is", "Ratio", "95% interval"]
    return without_empty_columns(Table(header, rows, names=3))


def ceiling_text(result: Result, results: Sequence[Result]) -> str:
    if not (share := result.ceiling_share) or result.emulated:
        return ""
    return f"{'! ' if ceiling_flag(result, results) else ''}{percent(share)}"


def steps_table(results: Sequence[Result]) -> Table:
    rows = []
    for result in results if shows_steps(results) else []:
        step = result.measured("step_ms")
        time = (number(step.median), interval(step)) if step else ("", "")
        rows.append(
            [result.stack, result.setting, standing(result, results), *time, ceiling_text(result, results)]
        )
    header = ["Stack", "Setting", "Standing", "Step ms", "95% interval", "Ceiling"]
    return without_empty_columns(Table(header, rows, names=3))


def _column(measure: str, write: Callable[[float], str]) -> Callable[[Result], str]:
    return lambda result: write(found.median) if (found := result.measured(measure)) else ""


def _mebibytes(value: float) -> str:
    return f"{value / 2**20:,.0f}"


_OTHER_MEASURES: dict[str, Callable[[Result], str]] = {
    "Inference samples/s": lambda result: (
        number(rate.median) if (rate := result.rate("inference_ms")) else ""
    ),
    "Batch-1 ms": _column("latency_ms", number),
    "Start s": _column("startup_s", "{:.2f}".format),
    "Compile s": _column("compile_s", "{:.2f}".format),
    "Host MiB": _column("peak_host_bytes", _mebibytes),
    "Device MiB": _column("peak_device_bytes", _mebibytes),
    "Cores used": _column("cores_used", "{:.1f}".format),
    "Faults /step": _column("page_faults", "{:,.0f}".format),
}


def measures_table(results: Sequence[Result]) -> Table:
    """Everything but the step."""
    figures = ((result, [column(result) for column in _OTHER_MEASURES.values()]) for result in results)
    rows = [[result.stack, result.setting, *row] for result, row in figures if any(row)]
    return without_empty_columns(Table(["Stack", "Setting", *_OTHER_MEASURES], rows, names=2))


MACHINES_CAPTION = (
    "Milliseconds a training step, in each stack's fastest setting and thread count. "
    "The runs were not measured side by side, so they are not ranked."
)


def machines_tables(rankings: Sequence[Ranking]) -> list[Table]:
    """One for each case that two runs share. Thread counts differ by machine, so each has its best."""
    cases: dict[str, dict[str, list[Result]]] = {}
    for ranking in rankings:
        for cell, results in ranking.cells.items():
            case = f"{cell.workload}, {cell.precision}, batch {cell.batch}"
            cases.setdefault(case, {}).setdefault(cell.run, []).extend(results)
    tables = []
    for case, runs in cases.items():
        columns = {run: best for run, results in runs.items() if (best := best_by_stack(results))}
        if len(columns) > 1:
            rows = [
                [stack, *(number(median(best[stack])) if stack in best else "" for best in columns.values())]
                for stack in dict.fromkeys(stack for best in columns.values() for stack in best)
            ]
            tables.append(Table([case, *columns], rows))
    return tables


def ceiling_basis(results: Sequence[Result]) -> str:
    for result in results:
        if result.flops and result.ceiling_gflops:
            size, unit = (1e9, "GFLOP") if result.flops >= 1e8 else (1e6, "MFLOP")
            return (
                f"A step is {number(result.flops / size)} {unit}. "
                f"The GEMM ceiling in {result.precision} is {number(result.ceiling_gflops)} GFLOP/s."
            )
    return ""


def provenance(run: Run) -> Iterator[tuple[str, str]]:
    yield "Device", f"{run.device}: {run.device_description}"
    if run.build:
        yield "Build", ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in run.build.items())
    if run.copies:
        yield "Copies in the run's folder", ", ".join(run.copies)


def facts(ranking: Ranking) -> Iterator[tuple[str, str]]:
    """What it takes to repeat a run."""
    run, results = ranking.run, ranking.results
    yield "Command", run.command
    yield "Started", run.started
    yield "Machine", machine(run)
    yield "System", str(run.hardware.get("system", "unknown"))
    yield from provenance(run)
    rules = [f"{rule.replace('_', ' ')} {value}" for rule, value in run.rules.items()]
    repeated = counted(sum(result.repeated_windows for result in results), "window")
    if shows_steps(results):
        yield "Timing", ", ".join([*rules, f"{repeated} taken again"])
    versions: dict[str, dict[str, None]] = {}
    for result in results:
        for package, version in result.versions.items():
            versions.setdefault(result.stack, {})[f"{package} {version}"] = None
    for stack, packages in versions.items():
        yield stack, ", ".join(packages)
