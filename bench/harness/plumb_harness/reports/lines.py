"""Line plots as SVG, for any page that has the styles of templates/plots.css and page.css."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from .templating import TEMPLATES

MOST_TICKS = 6

Point = tuple[float, float]


@dataclass(frozen=True)
class Series:
    """Points that are not finite are left out."""

    name: str
    points: Sequence[Point]
    # Which colour and dashes, as plots.series_numbers gives them. By default, the next unused hue.
    style: int | None = None
    # x, low and high.
    band: Sequence[tuple[float, float, float]] = ()
    # With these each point is a dot, which shows its text when pointed at.
    notes: Sequence[str] = ()


class LinearAxis:
    """From a round number to a round number."""

    def __init__(self, values: Iterable[float], whole: bool = False) -> None:
        listed = list(values) or [0.0]
        low, high = min(listed), max(listed)
        if high - low <= 1e-9 * abs(high):
            low, high = (low - abs(low) / 10, high + abs(high) / 10) if high else (0, 1)
        decade = 10.0 ** math.floor(math.log10((high - low) / MOST_TICKS))
        for factor in (1, 2, 5, 10, 20):
            self._step = max(factor * decade, 1 if whole else 0)
            first, last = math.floor(low / self._step + 1e-9), math.ceil(high / self._step - 1e-9)
            if last - first <= MOST_TICKS:
                break
        self.ticks = [multiple * self._step for multiple in range(first, last + 1)]

    def at(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)

    def label(self, tick: float) -> str:
        decimals = max(-math.floor(math.log10(self._step) + 1e-9), 0)
        return f"{tick:,.{decimals}f}" if decimals <= 4 and abs(tick) < 1e6 else f"{tick:.4g}"


def _finite(series: Series, style: int) -> Series:
    kept = [index for index, point in enumerate(series.points) if all(map(math.isfinite, point))]
    return Series(
        series.name,
        [series.points[index] for index in kept],
        style if series.style is None else series.style,
        [edge for edge in series.band if all(map(math.isfinite, edge))],
        [series.notes[index] for index in kept if series.notes],
    )


def line_plot(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    from_zero: bool = False,
    level: float | None = None,
    whole_x: bool = False,
    labels: Sequence[tuple[Point, str]] = (),
) -> Markup:
    """With a legend. `from_zero` is for y, `level` is a line across, and `labels` ring and name points."""
    # Those of page.css, with the hues before the dashes.
    styles = (0, 2, 4, 5, 9, 10, 11, 1, 3, 8, 6, 7)
    drawn = [_finite(one, styles[index % len(styles)]) for index, one in enumerate(series)]
    places = [place for one in drawn for place in (*one.points, *one.band)]
    heights = [y for place in places for y in place[1:]]
    heights += ([0] if from_zero else []) + ([] if level is None else [level])
    x, y = LinearAxis((place[0] for place in places), whole_x), LinearAxis(heights)
    template = TEMPLATES.get_template("lines.svg.j2")
    return Markup(
        template.render(series=drawn, x=x, y=y, x_label=x_label, y_label=y_label, level=level, labels=labels)
    )
