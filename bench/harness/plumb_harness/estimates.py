"""Medians and ratios with their uncertainty, from samples that come in groups, one for each process.

A process can be slow throughout, so its windows are not independent: it counts once, as their median.
Intervals are Student's, on the logarithms of those. Resampling three processes would cover only 87%.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean, median
from typing import Literal, NamedTuple

from .significance import critical_t

Samples = Sequence[Sequence[float]]
Outcome = Literal["faster", "tie", "slower"]

# Repeats on a quiet machine differ by nearly this much.
TIE_RATIO = 1.1
# In logarithms. It already says that nothing is known, and a wider one could overflow.
_WIDEST = 100


class Estimate(NamedTuple):
    """With its 95% confidence interval, unless there were too few processes for one."""

    median: float
    low: float | None = None
    high: float | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)

    def dividing(self, amount: float) -> "Estimate":
        """The amount over this."""
        return Estimate(amount / self.median, *(amount / bound for bound in reversed(self.interval or ())))


class _Mean(NamedTuple):
    value: float
    # The square of its standard error, and that figure's degrees of freedom: 0 if it is unknown.
    variance: float
    freedom: float

    def bounds(self, around: float) -> tuple[float, float]:
        """Of the mean and of the median that is reported, which skewed noise sets apart."""
        margin = critical_t(self.freedom) * math.sqrt(self.variance)
        return min(self.value, around) - margin, max(self.value, around) + margin


def _mean(values: Sequence[float]) -> _Mean:
    mean, freedom = fmean(values), len(values) - 1
    return _Mean(mean, fmean((value - mean) ** 2 for value in values) / max(freedom, 1), freedom)


def _weighted_sum(means: Sequence[_Mean], weights: Sequence[float]) -> _Mean:
    """Of independent means, with Welch and Satterthwaite's degrees of freedom."""
    value = sum(weight * mean.value for weight, mean in zip(weights, means, strict=True))
    variances = [weight**2 * mean.variance for weight, mean in zip(weights, means, strict=True)]
    variance, freedom = sum(variances), min(mean.freedom for mean in means)
    if variance and freedom:
        shares = ((part / variance) ** 2 / mean.freedom for part, mean in zip(variances, means, strict=True))
        freedom = 1 / sum(shares)
    return _Mean(value, variance, freedom)


def _from_logs(value: float, logs: _Mean) -> Estimate:
    if not logs.freedom:
        return Estimate(value)
    centre = math.log(value)
    offsets = (bound - centre for bound in logs.bounds(centre))
    return Estimate(value, *(value * math.exp(min(max(offset, -_WIDEST), _WIDEST)) for offset in offsets))


def _median(samples: Samples) -> float:
    return float(median(sample for group in samples for sample in group))


def _logs(samples: Samples) -> list[float]:
    return [math.log(median(group)) for group in samples]


def _log_ratio(numerator: Samples, denominator: Samples, paired: bool) -> _Mean:
    above, below = _logs(numerator), _logs(denominator)
    if paired and len(above) == len(below):
        return _mean([a - b for a, b in zip(above, below, strict=True)])
    return _weighted_sum([_mean(above), _mean(below)], [1, -1])


@cache
def _estimate(samples: Samples) -> Estimate:
    value, medians = _median(samples), [median(group) for group in samples]
    if len(samples) < 2:
        return Estimate(value)
    if min(medians) > 0:
        return _from_logs(value, _mean(_logs(samples)))
    # A count, such as of page faults, can be zero.
    low, high = _mean(medians).bounds(value)
    return Estimate(value, max(low, 0.0), high)


def estimate(samples: Samples) -> Estimate:
    # Cached, since every report asks many times, and they are rewritten after each cell.
    return _estimate(tuple(map(tuple, samples)))


def ratio(numerator: Samples, denominator: Samples, paired: bool = True) -> Estimate:
    """Paired processes took turns in the same rounds, so the machine's drift cancels round by round."""
    return _from_logs(_median(numerator) / _median(denominator), _log_ratio(numerator, denominator, paired))


def geometric_mean(pairs: Sequence[tuple[Samples, Samples]]) -> Estimate:
    """Of paired ratios that were measured apart. The interval is for these, not for others like them."""
    value = math.exp(fmean(math.log(_median(above) / _median(below)) for above, below in pairs))
    means = [_log_ratio(above, below, paired=True) for above, below in pairs]
    return _from_logs(value, _weighted_sum(means, [1 / len(means)] * len(means)))


def is_close(ratio: float) -> bool:
    return 1 / TIE_RATIO < ratio < TIE_RATIO


def outcome(lead: Estimate) -> Outcome | None:
    """Ours, from their time over ours. A tie is too near 1 to matter, or too uncertain to tell from it."""
    if not lead.interval:
        return None
    low, high = lead.interval
    if is_close(lead.median) or low <= 1 <= high:
        return "tie"
    return "faster" if lead.median > 1 else "slower"
