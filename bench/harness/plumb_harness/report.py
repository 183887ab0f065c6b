"""Shows a comparison: as a table in the terminal, and as report.html."""

from pathlib import Path

import jinja2
from rich import box
from rich.console import Console
from rich.table import Table

from . import summary
from .results import Comparison, Result

LOG_LINES = 5


def _table(results: list[Result]) -> Table:
    table = Table("stack", "setting", box=box.SIMPLE_HEAD)
    for heading in ("ms a step", "low", "high"):
        table.add_column(heading, justify="right")
    table.add_column("standing")
    for result in results:
        times = (result.median_ms, min(result.samples_ms), max(result.samples_ms)) if result.ok else ()
        cells = [summary.milliseconds(time) for time in times] or ["-"] * 3
        table.add_row(result.stack, result.setting, *cells, summary.standing(result, results))
    return table


def print_report(comparison: Comparison) -> None:
    # No markup and no emoji codes, since names and logs come from elsewhere.
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    for workload, results in comparison.by_workload().items():
        console.print(
            f"\n{workload}, batch {results[0].batch}: {summary.conditions(comparison)}", style="bold"
        )
        console.print(_table(results))
        for result in results:
            if not result.ok:
                console.print(f"{result.label} {result.status}: {result.reason}", style="yellow")
                for line in result.log.splitlines()[-LOG_LINES:]:
                    console.print(f"    {line}", style="dim")
            elif result.skipped_steps:
                console.print(f"{result.label}: {summary.skips(result)}")
        console.print(f"{workload}: {summary.answer(results)}", style="bold")
    console.print(summary.assurance(comparison))


def write_report(comparison: Comparison, path: Path) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("plumb_harness", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.j2").render(comparison=comparison, summary=summary)
    path.write_text(page, encoding="utf-8")
