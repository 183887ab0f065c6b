"""Intervals and ties, on samples whose true median is known."""

import numpy as np
import pytest

from plumb_harness.estimates import Estimate, estimate, geometric_mean, is_tie, ratio

TRIALS = 200


def drawn(random, median, processes=3, between=0.03, within=0.03):
    """Each process is slow or fast throughout, and its windows scatter about that."""
    logs = random.normal(0, between, (processes, 1)) + random.normal(0, within, (processes, 3))
    return (median * np.exp(logs)).tolist()


@pytest.mark.parametrize(("processes", "least"), [(3, 0.85), (10, 0.92)])
def test_the_interval_covers_the_true_median(processes, least):
    random = np.random.default_rng(0)
    found = [estimate(drawn(random, 10, processes)) for _ in range(TRIALS)]
    assert np.mean([each.low <= 10 <= each.high for each in found]) >= least
    assert np.median([each.high / each.low for each in found]) < 1.15


def test_one_slow_process_widens_the_interval_more_than_as_many_slow_windows():
    assert estimate([[1] * 9, [1] * 9, [2] * 9]) == (1, 1, 2)
    assert estimate([[1] * 8 + [2] * 2] * 3) == (1, 1, 1)


def test_processes_may_have_unequal_numbers_of_windows():
    assert estimate([[1, 2, 3], [4]]).median == 2.5
    assert estimate([[7]]) == (7, 7, 7)


@pytest.mark.parametrize(("slowdown", "least", "most"), [(1, 0.98, 1), (1.3, 0, 0.02)])
def test_a_distribution_ties_with_itself_and_not_with_a_slower_one(slowdown, least, most):
    random = np.random.default_rng(1)
    ties = [is_tie(ratio(drawn(random, slowdown), drawn(random, 1))) for _ in range(TRIALS)]
    assert least <= np.mean(ties) <= most


def test_a_large_gap_is_a_tie_if_it_is_uncertain():
    assert is_tie(ratio([[0.9], [1.5], [1.6]], [[1], [1], [1]]))


def test_a_geometric_mean_is_surer_than_its_ratios():
    assert geometric_mean([Estimate(2, 1, 8)]) == pytest.approx((2, 1, 8))
    ratios = [Estimate(median, median / 4, median * 4) for median in (1, 1, 4, 4)]
    assert geometric_mean(ratios) == pytest.approx((2, 1, 4))
