"""Whether paired runs differ by more than chance: Student's t-test, with Holm's correction.

A sign or permutation test assumes less, but with five pairs it can never give a p below 1/16.
"""

import importlib
import math
import statistics
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numpy as np

LEVEL = 0.05


class Difference(NamedTuple):
    """The mean, its 95% interval, and the two-sided p of its being zero."""

    mean: float
    low: float
    high: float
    p: float


def _scipy() -> ModuleType:
    """Only whole runs need it. It is slow to import, and the GPU bundle cannot carry it."""
    return importlib.import_module("scipy.special")


def require_scipy() -> None:
    """Raises ModuleNotFoundError before the runs, and not after them."""
    _scipy()


def two_sided_p(t: float, freedom: int) -> float:
    return 2 * float(_scipy().stdtr(freedom, -abs(t)))


@cache
def critical_t(freedom: float) -> float:
    """The t whose two-sided p is LEVEL. Every interval needs it, so it does without SciPy.

    Where t is sqrt(freedom) tan(angle), the angle's density is in proportion to cos(angle)^(freedom - 1).
    """
    edges = np.linspace(0, math.pi / 2, 4097)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp((1 - LEVEL) * mass[-1], mass, edges[1:]))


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
