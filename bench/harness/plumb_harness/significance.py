"""Whether paired runs differ by more than chance: Student's t-test, with Holm's correction.

A sign or permutation test assumes less, but with five pairs it can never give a p below 1/16.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

LEVEL = 0.05


class Difference(NamedTuple):
    """The mean, its 95% interval, and the two-sided p of its being zero."""

    mean: float
    low: float
    high: float
    p: float


def _share_within(angle: float, freedom: int) -> float:
    """Of Student's distribution, within ±√freedom × tan(angle). For whole degrees it is a finite series."""
    cosine, odd = math.cos(angle), freedom % 2
    total, term = 0.0, cosine**odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total


def two_sided_p(t: float, freedom: int) -> float:
    return max(1 - _share_within(math.atan(abs(t) / math.sqrt(freedom)), freedom), 0.0)


def critical_t(freedom: int) -> float:
    """The t whose two-sided p is LEVEL."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _share_within(middle, freedom) < 1 - LEVEL else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def paired_difference(differences: Sequence[float], least_spread: float) -> Difference:
    """Of two or more pairs. Rounded scores can agree by luck, so their spread has a floor."""
    mean, freedom = statistics.fmean(differences), len(differences) - 1
    error = max(statistics.stdev(differences), least_spread) / math.sqrt(len(differences))
    margin = critical_t(freedom) * error
    return Difference(mean, mean - margin, mean + margin, two_sided_p(mean / error, freedom))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, where nothing differs, the chance of any being below LEVEL is at most LEVEL."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min((len(p_values) - rank) * p_values[index], 1.0))
    return adjusted
