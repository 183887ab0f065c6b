"""sweep.html."""

from collections.abc import Iterator

from markupsafe import Markup

from ..reports import text
from ..reports.lines import Point, Series, line_plot
from ..reports.templating import TEMPLATES
from . import wording
from .results import AIMS, Outcome, Setting, Sweep
from .wording import UNITS, shown

# The fields of Setting that are numbers.
_AXES = {
    "threads": "Threads",
    "batch": "Batch size",
    "clock_cap_mhz": "Clock cap, MHz",
    "power_cap_watts": "Power cap, W",
}


def _title(aim: str) -> str:
    return f"{UNITS[aim][0]} a sample, {UNITS[aim][1]}"


def _lines(sweep: Sweep, along: str, aim: str) -> dict[str, list[Outcome]]:
    """Of the outcomes that have the figure. Those on a line differ only in the one field."""
    others = [name for name in wording.varying(sweep) if name != along]
    lines: dict[str, list[Outcome]] = {}
    for outcome in sweep.outcomes:
        if sweep.figure(outcome, aim):
            name = wording.described(sweep, outcome.setting, others)
            lines.setdefault(f"{name} (emulated)".strip() if outcome.emulated else name, []).append(outcome)
    return lines


def _names(sweep: Sweep, line: list[Outcome]) -> list[str]:
    return [wording.setting_name(sweep, outcome.setting) for outcome in line]


def _energy_against_time(sweep: Sweep, along: str) -> Markup:
    def place(outcome: Outcome) -> Point:
        time, energy = shown(sweep, outcome, "time"), shown(sweep, outcome, "energy")
        assert time and energy
        return time, energy

    lines = _lines(sweep, along, "energy")
    series = [Series(name, [*map(place, line)], notes=_names(sweep, line)) for name, line in lines.items()]
    winners: dict[Point, list[str]] = {}
    for aim in AIMS:
        if (best := sweep.best(aim)) and sweep.figure(best.outcome, "energy"):
            winners.setdefault(place(best.outcome), []).append(UNITS[aim][0].lower())
    labels = [(point, f"least {', '.join(aims)}") for point, aims in winners.items()]
    return line_plot(series, _title("time"), _title("energy"), labels=labels)


def _against_setting(sweep: Sweep, along: str, aim: str) -> Markup:
    series, scale = [], UNITS[aim][2]
    for name, line in _lines(sweep, along, aim).items():
        figures = [
            (getattr(one.setting, along), figure) for one in line if (figure := sweep.figure(one, aim))
        ]
        points = [(x, scale * figure.median) for x, figure in figures]
        band = [(x, scale * ends[0], scale * ends[1]) for x, figure in figures if (ends := figure.interval)]
        series.append(Series(name, points, band=band, notes=_names(sweep, line)))
    return line_plot(series, _AXES[along], _title(aim), from_zero=True, whole_x=True)


def _figures(sweep: Sweep) -> Iterator[tuple[str, Markup]]:
    if not any(sweep.figure(outcome, "time") for outcome in sweep.outcomes):
        return
    axes = [name for name in reversed(Setting._fields) if name in _AXES and name in wording.varying(sweep)]
    axes = axes or ["batch"]
    if sweep.parts:
        yield "Energy against time", _energy_against_time(sweep, axes[0])
    for along in axes:
        for aim in ("time", "energy") if sweep.parts else ("time",):
            title = f"{UNITS[aim][0]} against {_AXES[along].partition(',')[0].lower()}"
            yield title, _against_setting(sweep, along, aim)


def page(sweep: Sweep) -> str:
    template = TEMPLATES.get_template("sweep.html.j2")
    return template.render(sweep=sweep, wording=wording, text=text, figures=list(_figures(sweep)))
