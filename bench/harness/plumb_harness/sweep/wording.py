"""A sweep in the words and the table that the terminal and the page share."""

from collections.abc import Collection, Iterator, Sequence

from ..estimates import Estimate
from ..reports.tables import Table, without_empty_columns
from ..reports.text import counted, interval_of_change, number
from .results import AIMS, Outcome, Setting, Sweep

# Each aim's name, unit, and how many of that unit make the SI one.
UNITS = {
    "time": ("Time", "µs", 1e6),
    "energy": ("Energy", "mJ", 1e3),
    "energy_delay": ("Energy-delay", "nJ·s", 1e9),
}
MOST_TIES_NAMED = 3


def varying(sweep: Sweep) -> list[str]:
    """Fields of Setting."""
    return [
        name for name in Setting._fields if len({getattr(one.setting, name) for one in sweep.outcomes}) > 1
    ]


def described(sweep: Sweep, setting: Setting, fields: Collection[str]) -> str:
    watts, megahertz = setting.caps
    words = {
        "precision": setting.precision,
        "threads": counted(setting.threads, "thread"),
        "batch": f"batch {setting.batch}",
        "clock_cap_mhz": megahertz
        and ("no clock cap" if megahertz == sweep.found.megahertz else f"{megahertz} MHz"),
        "power_cap_watts": watts and f"{watts:g} W{' (as found)' if watts == sweep.found.watts else ''}",
    }
    return ", ".join(str(text) for name, text in words.items() if text and name in fields)


def setting_name(sweep: Sweep, setting: Setting) -> str:
    return described(sweep, setting, varying(sweep) or Setting._fields)


def conditions(sweep: Sweep) -> str:
    fixed = described(sweep, sweep.outcomes[0].setting, set(Setting._fields) - set(varying(sweep)))
    # A GPU's description goes on, after its name, with the versions of its libraries.
    place = (
        sweep.hardware["processor"] if sweep.device == "cpu" else sweep.device_description.partition(" (")[0]
    )
    return ", ".join(filter(None, [f"{sweep.workload} on {sweep.stack}", fixed, place]))


def shown(sweep: Sweep, outcome: Outcome, aim: str) -> float | None:
    """The median, in the unit that is shown."""
    figure = sweep.figure(outcome, aim)
    return figure.median * UNITS[aim][2] if figure else None


def _against_uncapped(sweep: Sweep, outcome: Outcome) -> dict[str, str]:
    """The changes of energy and time, if the setting has a cap."""
    own = outcome.setting._replace(power_cap_watts=sweep.found.watts, clock_cap_mhz=sweep.found.megahertz)
    uncapped = next(other for other in sweep.outcomes if other.setting == own)
    return {
        aim: f"{ours / theirs - 1:+.0%}"
        for aim in ("energy", "time")
        if uncapped is not outcome
        and (ours := shown(sweep, outcome, aim))
        and (theirs := shown(sweep, uncapped, aim))
    }


def answers(sweep: Sweep) -> Iterator[tuple[str, str]]:
    """For each aim that has figures, the best setting and what more there is to say of it."""
    for aim in AIMS:
        if (best := sweep.best(aim)) and (figure := shown(sweep, best.outcome, aim)):
            name, unit, _ = UNITS[aim]
            ties = [setting_name(sweep, tie.setting) for tie in best.ties]
            if more := ties[MOST_TIES_NAMED:]:
                ties[MOST_TIES_NAMED:] = [f"and {len(more)} more"]
            changes = ", ".join(map(" ".join, _against_uncapped(sweep, best.outcome).items()))
            yield (
                f"Least {name.lower()}: {setting_name(sweep, best.outcome.setting)}.",
                f"{number(figure)} {unit} a sample."
                + (f" Against no cap: {changes}." if changes else "")
                + (f" It ties with {'; '.join(ties)}." if ties else ""),
            )


def best_settings(sweeps: Sequence[Sweep]) -> Table:
    """Each workload's answers, with what they gain against no cap."""
    rows = []
    for sweep in sweeps:
        for aim in AIMS:
            if best := sweep.best(aim):
                changes = _against_uncapped(sweep, best.outcome)
                names = [sweep.workload, UNITS[aim][0].lower(), setting_name(sweep, best.outcome.setting)]
                rows.append(
                    [*names, changes.get("energy", ""), changes.get("time", ""), str(len(best.ties) or "")]
                )
    header = ["Workload", "Least", "Setting", "Energy against no cap", "Time against no cap", "Ties"]
    return without_empty_columns(Table(header, rows, names=3))


def metering(sweep: Sweep) -> str:
    if not sweep.parts:
        return f"Energy was not measured: {sweep.energy_reason or 'no window was finished'}."
    idle = f", which drew {number(sweep.idle_watts)} W when idle" if sweep.idle_watts else ""
    missing = f" Not metered: {sweep.energy_reason}." if sweep.energy_reason else ""
    return f"Energy is that of {' and '.join(sweep.parts)}{idle}.{missing}"


def cautions(sweep: Sweep) -> Iterator[str]:
    if not sweep.finished:
        yield "The sweep was cut short, so the settings have not had the same rounds."
    if sweep.lacks_rounds:
        yield "One round is too few for an interval, so no setting is named the best (use --rounds 4)."
    if busy := sum(window.busy for outcome in sweep.outcomes for window in outcome.windows):
        yield f"Other work took the cores in {counted(busy, 'window')}, and spoils their figures."
    if emulated := dict.fromkeys(outcome.setting.precision for outcome in sweep.outcomes if outcome.emulated):
        yield f"Only emulated on this device, and so never named the best: {', '.join(emulated)}."
    for outcome in sweep.outcomes:
        if outcome.status != "ok":
            yield f"{setting_name(sweep, outcome.setting)}: {outcome.status}: {outcome.reason}"


def table(sweep: Sweep) -> Table:
    aims = list(AIMS) if sweep.parts else ["time"]
    header = ["Setting", "Samples/s", *(f"{UNITS[aim][0]}, {UNITS[aim][1]}" for aim in aims)]
    header += ["Mean W"] if sweep.parts else []
    rows = []
    for outcome in sweep.outcomes:
        if time := sweep.figure(outcome, "time"):
            row = [setting_name(sweep, outcome.setting) + (" (emulated)" if outcome.emulated else "")]
            figures = [1 / time.median, *(shown(sweep, outcome, aim) for aim in aims)]
            figures += [sweep.watts(outcome)] if sweep.parts else []
            row += [number(figure) if figure else "" for figure in figures]
            relative = Estimate(1, *(bound / time.median for bound in time.interval or ()))
            rows.append([*row, interval_of_change(relative)])
    return without_empty_columns(Table([*header, "Time's 95% interval"], rows))
