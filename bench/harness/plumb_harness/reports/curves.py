"""The plots of whole runs: quality against time and epochs, and each stack's resources."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from markupsafe import Markup

from .lines import Series, line_plot
from .quality import Trained, has_accuracy, quality_name

# A trace's keys, with their labels and units.
_RESOURCES = {
    "cpu_percent": ("CPU, % of one core", 1),
    "memory_bytes": ("resident memory, MiB", 2**20),
    "gpu_percent": ("GPU utilisation, %", 1),
    "gpu_memory_bytes": ("GPU memory, MiB", 2**20),
    "watts": ("power, W", 1),
}
# A curve with no more points has a dot at each.
MOST_DOTS = 12


def _styles(study: Sequence[Trained], series: dict[str, int]) -> list[int | None]:
    """Stacks keep their usual colours unless one appears twice."""
    stacks = [each.result.stack for each in study]
    return [series[stack] if len(set(stacks)) == len(stacks) else None for stack in stacks]


def _curve(each: Trained, style: int | None, across: str, scale: float) -> Series:
    """The mean, lowest and highest of the runs that got as far as each evaluation."""
    runs, points, band, notes = each.training.runs, [], [], []
    for index in range(max(len(run.scores) for run in runs)):
        scores = [run.scores[index] for run in runs if index < len(run.scores)]
        x, values = fmean(getattr(score, across) for score in scores), [scale * s.quality for s in scores]
        points.append((x, fmean(values)))
        band.append((x, min(values), max(values)))
        notes.append(f"{each.name}: {fmean(values):.4g}, over {len(scores)} of {len(runs)} seeds")
    return Series(each.name, points, style, band, notes if len(points) <= MOST_DOTS else ())


def quality_plots(study: Sequence[Trained], series: dict[str, int]) -> Iterator[Markup]:
    goal = study[0].training.goal
    scale, unit, level = (1, "", goal.loss)
    if has_accuracy(study):
        scale, unit, level = 100, ", %", goal.accuracy and 100 * goal.accuracy
    for across, label in (("seconds", "seconds, with evaluation"), ("epochs", "epochs")):
        curves = [_curve(*pair, across, scale) for pair in zip(study, _styles(study, series), strict=True)]
        if any(curve.points for curve in curves):
            yield line_plot(curves, label, quality_name(study) + unit, level=level)


def trace_plots(study: Sequence[Trained], series: dict[str, int]) -> Iterator[Markup]:
    """One for each resource that could be read."""
    for key, (label, unit) in _RESOURCES.items():
        lines = []
        for each, style in zip(study, _styles(study, series), strict=True):
            trace = each.training.trace
            points = zip(trace.get("times", []), trace.get(key, []), strict=False)
            lines.append(Series(each.name, [(time, value / unit) for time, value in points], style))
        if any(line.points for line in lines):
            yield line_plot(lines, "seconds", label, from_zero=True)
