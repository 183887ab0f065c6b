"""Line plots as SVG, for any page that has the styles of templates/plots.css and page.css."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from .axes import LinearAxis, LogAxis
from .templating import TEMPLATES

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
    logarithmic: bool = False,
    error_bars: bool = False,
    description: str = "",
) -> Markup:
    """With a legend. `from_zero` is for y, `level` is a line across, and `labels` ring and name points.

    A logarithmic plot has its x ticks at the points. `error_bars` take the place of shaded bands. The
    description is for those who cannot see the plot.
    """
    # Those of page.css, with the hues before the dashes.
    styles = (0, 2, 4, 5, 9, 10, 11, 1, 3, 8, 6, 7)
    drawn = [_finite(one, styles[index % len(styles)]) for index, one in enumerate(series)]
    places = [place for one in drawn for place in (*one.points, *one.band)]
    heights = [y for place in places for y in place[1:]]
    heights += ([0] if from_zero else []) + ([] if level is None else [level])
    across = [place[0] for place in places]
    return Markup(
        TEMPLATES.get_template("lines.svg.j2").render(
            series=drawn,
            x=LogAxis(across, ticks_at_values=True) if logarithmic else LinearAxis(across, whole_x),
            y=LogAxis(heights) if logarithmic else LinearAxis(heights),
            x_label=x_label,
            y_label=y_label,
            level=level,
            labels=labels,
            error_bars=error_bars,
            description=description or f"{y_label} against {x_label}",
        )
    )
