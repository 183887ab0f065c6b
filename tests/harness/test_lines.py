"""The line plots."""

import math
from xml.etree import ElementTree

import pytest

from plumb_harness.reports.axes import LinearAxis
from plumb_harness.reports.lines import Series, line_plot


@pytest.mark.parametrize(
    ("values", "whole", "labels"),
    [
        ([0.874, 0.901], False, "0.87 0.88 0.89 0.90 0.91"),
        ([0, 2400], False, "0 500 1,000 1,500 2,000 2,500"),
        ([1, 2], True, "1 2"),
        ([1], True, "0 1 2"),
        ([0], False, "0.0 0.2 0.4 0.6 0.8 1.0"),
        ([1e-7, 3e-7], False, "1e-07 1.5e-07 2e-07 2.5e-07 3e-07"),
    ],
)
def test_an_axis_has_round_ticks(values, whole, labels):
    axis = LinearAxis(values, whole)
    assert " ".join(map(axis.label, axis.ticks)) == labels


def test_names_stay_text_and_points_that_are_not_finite_are_left_out():
    name = '"><script>&'
    series = Series(
        name, [(0, 0), (1, math.nan), (2, 10)], band=[(0, 0, 1), (2, 9, 10)], notes=["a", "b", name]
    )
    drawn = ElementTree.fromstring(f"<p>{line_plot([series], name, name, labels=[((2, 10), name)])}</p>")
    assert drawn.find(".//script") is None
    assert [title.text for title in drawn.iterfind(".//circle/title")] == ["a", name]
    assert drawn.find(".//polyline").get("points").split() == ["54.0,222.0", "384.0,24.0"]


def test_a_logarithmic_plot_spaces_equal_ratios_equally_and_names_each_x():
    points = [(64, 1e3), (256, 1e4), (1024, 1e5)]
    series = Series("a", points, band=[(x, y / 2, y) for x, y in points])
    drawn = ElementTree.fromstring(
        f"<p>{line_plot([series], 'x', 'y', logarithmic=True, error_bars=True)}</p>"
    )
    line, *bars = drawn.iterfind(".//polyline")
    first, middle, last = ([*map(float, point.split(","))] for point in line.get("points").split())
    assert middle == pytest.approx([(a + b) / 2 for a, b in zip(first, last, strict=True)], abs=0.01)
    assert len(bars) == 3 and drawn.find(".//polygon") is None
    assert {"64", "256", "1024", "1k", "100k"} <= {text.text for text in drawn.iterfind(".//text")}
