"""Medians and ratios with their uncertainty, from samples that come in groups, one for each process."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .tensors import Array

Samples = Sequence[Sequence[float]]

RESAMPLES = 2000
# Repeats on a quiet machine differ by nearly this much.
TIE_RATIO = 1.1


class Estimate(NamedTuple):
    """With its 95% confidence interval."""

    median: float
    low: float
    high: float


def _resampled_medians(samples: Samples, seed: int) -> Array:
    """Draws processes, then windows within each: one process can be slow throughout."""
    random = np.random.default_rng(seed)
    sizes = np.array([len(group) for group in samples])
    processes = random.integers(len(sizes), size=(RESAMPLES, len(sizes), 1))
    windows = random.integers(sizes[processes], size=(RESAMPLES, len(sizes), sizes.max()))
    drawn = np.concatenate(samples)[(np.cumsum(sizes) - sizes)[processes] + windows]
    return np.asarray(np.median(drawn, axis=(1, 2)))


def _median(samples: Samples) -> float:
    return float(np.median(np.concatenate(samples)))


def _around(value: float, resampled: Array) -> Estimate:
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Estimate(value, min(float(low), value), max(float(high), value))


def _frozen(samples: Samples) -> tuple[tuple[float, ...], ...]:
    """For the caches, without which rewriting the reports after each cell would resample all before it."""
    return tuple(map(tuple, samples))


@cache
def _estimate(samples: Samples) -> Estimate:
    return _around(_median(samples), _resampled_medians(samples, seed=0))


@cache
def _ratio(numerator: Samples, denominator: Samples) -> Estimate:
    resampled = _resampled_medians(numerator, seed=0) / _resampled_medians(denominator, seed=1)
    return _around(_median(numerator) / _median(denominator), resampled)


def estimate(samples: Samples) -> Estimate:
    return _estimate(_frozen(samples))


def ratio(numerator: Samples, denominator: Samples) -> Estimate:
    return _ratio(_frozen(numerator), _frozen(denominator))


def geometric_mean(ratios: Sequence[Estimate]) -> Estimate:
    """The ratios were measured apart, so their errors add in quadrature."""
    median, low, high = np.log(ratios).T
    below, above = (np.linalg.norm(bound - median) / len(ratios) for bound in (low, high))
    return Estimate(*(float(np.exp(median.mean() + error)) for error in (0, -below, above)))


def is_tie(of: Estimate) -> bool:
    """Whether a ratio is too near 1 to matter, or too uncertain to tell from it."""
    return 1 / TIE_RATIO < of.median < TIE_RATIO or of.low <= 1 <= of.high
