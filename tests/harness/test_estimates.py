"""Intervals and ties, on samples whose true median is known."""

import math

import numpy as np
import pytest

from plumb_harness.estimates import Estimate, estimate, geometric_mean, outcome, ratio
from plumb_harness.reports.text import interval

TRIALS = 1000
# In logarithms.
NOISES = {
    "none": lambda random, size: np.zeros(size),
    "normal": lambda random, size: random.normal(0, 0.03, size),
    "skewed": lambda random, size: random.gamma(2, 0.02, size),
    "stalls": lambda random, size: random.normal(0, 0.02, size) + 0.4 * (random.random(size) < 0.1),
}


def drawn(random, windows=3, between="normal", within="normal", runs=TRIALS):
    """Runs of three processes. Each is slow or fast throughout, and its windows scatter about that."""
    return np.exp(NOISES[between](random, (runs, 3, 1)) + NOISES[within](random, (runs, 3, windows)))


def coverage(found, truth):
    return np.mean([each.low <= truth <= each.high for each in found])


def width(found):
    return np.median([math.log(each.high / each.low) for each in found])


@pytest.mark.parametrize("windows", [3, 1])
@pytest.mark.parametrize(
    "noises", ["normal none", "none normal", "normal normal", "skewed skewed", "normal stalls"]
)
def test_intervals_cover_95_percent_and_are_no_wider_than_three_processes_need(windows, noises):
    random = np.random.default_rng(0)
    truth = np.median(drawn(random, windows, *noises.split(), runs=20_000))
    ours, theirs = (drawn(random, windows, *noises.split()) for _ in range(2))
    drift = np.exp(random.normal(0, 0.02, (TRIALS, 3, 1)))
    pairs = list(zip((2 * theirs * drift).tolist(), (ours * drift).tolist(), strict=True))
    cases = {
        "time": (truth, [estimate(run) for run in ours.tolist()]),
        "paired": (2, [ratio(*pair) for pair in pairs]),
        "unpaired": (1, [ratio(a, b, paired=False) for a, b in np.stack([theirs, ours], 1).tolist()]),
        "mean": (2, [geometric_mean(pairs[start : start + 2]) for start in range(0, TRIALS, 2)]),
    }
    for name, (value, found) in cases.items():
        # Chance alone moves the share by 0.007.
        assert coverage(found, value) >= 0.935, name
        # One that knew the noise would be 3.9 errors wide. Student's, of three, is about 7, or 9 with stalls.
        assert width(found) < 10 * np.std(np.log([each.median for each in found])), name


def test_a_ratio_is_not_widened_by_the_drift_that_both_share():
    random = np.random.default_rng(0)
    drift = np.exp(random.normal(0, 0.3, (TRIALS, 3, 1)))
    ours, theirs = ((drawn(random) * drift).tolist() for _ in range(2))
    found = [ratio(*pair) for pair in zip(theirs, ours, strict=True)]
    assert coverage(found, 1) >= 0.935
    assert width(found) < 0.3


def test_a_geometric_mean_of_unequally_noisy_cells_covers_and_is_surer_than_they_are():
    random = np.random.default_rng(0)
    cells = [[(drawn(random) ** noise).tolist() for _ in range(2)] for noise in (1, 1, 1, 2, 3)]
    found = [geometric_mean([(a[run], b[run]) for a, b in cells]) for run in range(TRIALS)]
    assert 0.935 <= coverage(found, 1) <= 0.99
    assert width(found) < width(map(ratio, *cells[0]))


def test_a_process_counts_once_however_many_windows_it_has():
    assert estimate([[1] * 9, [2] * 9, [4] * 9]) == estimate([[1], [2], [4]])
    assert estimate([[1], [2], [4]]) == pytest.approx((2, 2 / 2 ** (4.3027 / 3**0.5), 11.19), rel=1e-3)
    assert estimate([[1, 2, 3], [4]]).median == 2.5


def test_one_process_gives_no_interval_and_no_outcome():
    one, three = [[1, 2, 3]], [[4], [4.1], [3.9]]
    assert estimate(one) == (2, None, None)
    for found in (ratio(three, one), ratio(one, one), geometric_mean([(three, three), (three, one)])):
        assert (found.interval, outcome(found)) == (None, None)


def test_counts_of_zero_and_extreme_times_have_intervals():
    assert estimate([[0], [0], [3]]) == pytest.approx((0, 0, 5.303), rel=1e-3)
    assert all(0 < value < math.inf for value in ratio([[1e-9], [1e24]], [[1e24], [1e-9]]))


@pytest.mark.parametrize(("slowdown", "least", "most"), [(1, 0.98, 1), (1.3, 0, 0.1), (1.5, 0, 0.01)])
def test_a_distribution_ties_with_itself_and_not_with_a_slower_one(slowdown, least, most):
    random = np.random.default_rng(1)
    leads = map(ratio, (slowdown * drawn(random)).tolist(), drawn(random).tolist())
    assert least <= np.mean([outcome(lead) == "tie" for lead in leads]) <= most


def test_a_large_gap_is_a_tie_if_it_is_uncertain():
    assert outcome(ratio([[0.9], [1.5], [1.6]], [[1], [1], [1]])) == "tie"


def test_the_ends_of_a_narrow_interval_are_written_apart():
    assert interval(Estimate(183, 182.8, 183.3)) == "182.8 to 183.3"
