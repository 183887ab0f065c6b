"""Whether paired runs differ by more than chance: Student's t-test, with Holm's correction.

A sign or permutation test assumes less, but with five pairs it can never give a p below 1/16.
"""

import importlib
import math
import statistics
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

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


def critical_t(freedom: int) -> float:
    """The t whose two-sided p is LEVEL."""
    return float(_scipy().stdtrit(freedom, 1 - LEVEL / 2))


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
