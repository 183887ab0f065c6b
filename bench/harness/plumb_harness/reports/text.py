"""Numbers and names as every report writes them."""

from collections import Counter
from collections.abc import Collection

from ..estimates import Estimate, outcome
from ..results import Cell, Run

NO_VERDICT = "no verdict"


def printable(text: str, keep: str = "") -> str:
    """Spells out what a terminal would obey, XML forbids or UTF-8 cannot encode."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def number(value: float) -> str:
    if value == 0 or value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:#.3g}"


def interval(estimate: Estimate) -> str:
    """Empty if there is none. A narrow one has another figure or two, so that its ends differ."""
    if not estimate.interval:
        return ""
    low, high = map(number, estimate.interval)
    decimals = len(low.partition(".")[2])
    for more in (1, 2):
        if low == high and estimate.low != estimate.high and "e" not in low:
            low, high = (f"{bound:,.{decimals + more}f}" for bound in estimate.interval)
    return f"{low} to {high}"


def interval_of_change(ratio: Estimate) -> str:
    return " to ".join(f"{bound - 1:+.0%}" for bound in ratio.interval or ())


def times(ratio: float) -> str:
    return f"{number(ratio)}×"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def lead(ratio: Estimate) -> str:
    """From the other's time over ours."""
    found = outcome(ratio)
    if found == "faster":
        return f"{times(ratio.median)} as fast"
    return f"{times(1 / ratio.median)} slower" if found == "slower" else found or NO_VERDICT


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cell_title(cell: Cell) -> str:
    return f"{cell.workload}, {cell.precision}, batch {cell.batch}, {counted(cell.threads, 'thread')}"


def cell_names(cells: Collection[Cell]) -> dict[Cell, str]:
    """Only as much of each title as tells it from the other cells of its run."""
    precisions, threads = {cell.precision for cell in cells}, {cell.threads for cell in cells}
    batches = Counter(workload for workload, _ in {(cell.workload, cell.batch) for cell in cells})
    return {
        cell: cell.workload
        + (f", {cell.precision}" if len(precisions) > 1 else "")
        + (f", batch {cell.batch}" if batches[cell.workload] > 1 else "")
        + (f", {counted(cell.threads, 'thread')}" if len(threads) > 1 else "")
        for cell in cells
    }


def machine(run: Run) -> str:
    """Without the software, whose versions follow a GPU's name in its description."""
    hardware = run.hardware
    parts = [] if run.device == "cpu" else [run.device_description.partition(" (")[0]]
    parts.append(str(hardware.get("processor", "an unknown processor")))
    if isinstance(cores := hardware.get("logical_cores"), int):
        parts.append(counted(cores, "logical core"))
    if isinstance(memory := hardware.get("memory_bytes"), int):
        parts.append(f"{memory / 2**30:.0f} GiB")
    return ", ".join(parts)
