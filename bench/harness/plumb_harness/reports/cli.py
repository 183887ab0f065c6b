"""`plumb report` from its arguments to its exit status."""

import argparse
import itertools
import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..arguments import Parser, price, several
from ..compare.out_folder import claimed
from ..errors import UsageError
from ..estimates import TIE_RATIO
from ..files import write_atomically
from ..results import Comparison
from ..results_file import RESULTS, read_results, results_path, write_results
from .baseline import compare_with_baseline, warnings
from .files import earlier_files, set_aside, write_reports
from .page import headline_plot
from .ranking import rank
from .terminal import Screen, print_report
from .text import counted, printable

TOLERANCE_PERCENT = round(100 * (TIE_RATIO - 1))


def _percent(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage of 0 or more")
    return percent


def _svg_file(text: str) -> Path:
    if Path(text).suffix.lower() != ".svg" or Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of an .svg file")
    if not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {str(Path(text).parent)!r}")
    return Path(text)


def _priced(text: str) -> tuple[str | None, float]:
    name, equals, amount = text.rpartition("=")
    return name if equals else None, price(amount)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="plumb report",
        description="Prints the results of `plumb compare`, merges them, or checks them against a baseline.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help=f"a {RESULTS}, or its folder")
    add("--out", type=Path, metavar="DIR", help="write the merged results and their reports there")
    add("--plot", type=_svg_file, metavar="FILE.svg", help="write the headline plot")
    add(
        "--price-per-hour",
        dest="prices",
        type=_priced,
        action="append",
        default=[],
        metavar="[NAME=]PRICE",
        help="of the machine of that name, or of all; give it once for each",
    )
    add("--plumb", help=argparse.SUPPRESS)
    add = parser.add_argument_group("catching a slowdown").add_argument
    add("--baseline", type=Path, metavar="OLD", help="list what changed since; exit with 1 if for the worse")
    add("--tolerance", type=_percent, metavar="PERCENT", help=f"the slowdown allowed ({TOLERANCE_PERCENT})")
    add("--with", dest="stacks", type=several(str), default=[], metavar="STACK,...", help="only these (all)")
    options = parser.parse_intermixed_args(arguments)
    if not options.baseline and (options.stacks or options.tolerance is not None):
        parser.error("--tolerance and --with need --baseline")
    if options.baseline and (len(options.runs) > 1 or options.out or options.plot or options.prices):
        parser.error("--baseline takes one new run, and neither --out nor --plot nor --price-per-hour")
    return options


def _tell(message: str) -> None:
    print(f"plumb report: {printable(message)}", file=sys.stderr)


def merge(comparisons: Iterable[Comparison]) -> Comparison:
    """A run whose name is taken gets a number."""
    merged = Comparison([])
    for comparison in comparisons:
        for run in comparison.runs:
            taken = {earlier.name for earlier in merged.runs}
            names = itertools.chain([run.name], (f"{run.name} ({n})" for n in itertools.count(2)))
            name = next(name for name in names if name not in taken)
            # Its copies stay in its own folder.
            merged.runs.append(replace(run, name=name, copies=[]))
            merged.results += [replace(r, run=name) for r in comparison.results if r.run == run.name]
    return merged


def _set_prices(comparison: Comparison, prices: dict[str | None, float]) -> None:
    names = [run.name for run in comparison.runs]
    for name in prices:
        if name is not None and name not in names:
            raise UsageError(f"--price-per-hour: no run is named {name!r}; there are {names}")
    if prices and not any(result.training for result in comparison.results):
        raise UsageError("--price-per-hour needs whole runs to price, and these results have none")
    for result in comparison.results:
        result.price_per_hour = prices.get(result.run, prices.get(None, result.price_per_hour))


def _check(options: argparse.Namespace) -> int:
    new, old = read_results(options.runs[0]), read_results(options.baseline)
    tolerance = TOLERANCE_PERCENT if options.tolerance is None else options.tolerance
    for warning in warnings(new, old):
        _tell(f"warning: {warning}")
    changes, compared = compare_with_baseline(new, old, tolerance / 100, options.stacks)
    screen = Screen()
    styles = {"better": "", "unsure": "yellow", "worse": "red"}
    for change in sorted(changes, key=lambda change: change.verdict):
        run = f"{change.old.run}: " if len(old.runs) > 1 else ""
        screen.say(f"{change.verdict:<6}  {run}{change}", styles[change.verdict])
    worse, unsure = (sum(change.verdict == verdict for change in changes) for verdict in ("worse", "unsure"))
    if unsure:
        screen.say(f"Too noisy to judge: {counted(unsure, 'slowdown')}. Use more --processes.", "yellow")
    nothing = "Nothing is worse for certain" if unsure else "Nothing is worse"
    verdict = f"{counted(worse, 'change')} for the worse" if worse else nothing
    screen.say(
        f"{verdict}, in {counted(compared, 'result')} compared with a tolerance of {tolerance:g}%.", "bold"
    )
    return int(worse > 0)


def _refuse_to_replace_inputs(options: argparse.Namespace) -> None:
    outputs = earlier_files(options.out) if options.out else []
    outputs += [options.plot] if options.plot and options.plot.exists() else []
    for output, run in itertools.product(outputs, options.runs):
        if output.samefile(results_path(run)):
            raise UsageError(f"{output} is one of the runs to read; write somewhere else")


def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    if options.baseline:
        return _check(options)
    comparison = merge(map(read_results, options.runs))
    _set_prices(comparison, dict(options.prices))
    _refuse_to_replace_inputs(options)
    compared = [ranking for ranking in rank(comparison) if ranking.headlines]
    if options.plot and not compared:
        raise UsageError("--plot needs a cell in which two stacks are ranked, and there is none")
    if options.out:
        with claimed(options.out):
            if place := set_aside(options.out):
                _tell(f"the earlier results are now in {place}")
            write_results(comparison, options.out / RESULTS)
            write_reports(comparison, options.out)
    if options.plot:
        write_atomically(options.plot, headline_plot(compared).encode())
    print_report(comparison)
    if options.out:
        print(f"Report: {(options.out / 'report.html').resolve()}")
    if options.plot:
        print(f"Plot: {options.plot.resolve()}")
    return 0
