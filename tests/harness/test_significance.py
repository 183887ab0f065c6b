"""The test of whether runs differ: against printed tables, and by simulation."""

import numpy as np
import pytest

from plumb_harness.significance import LEVEL, critical_t, holm, paired_difference, two_sided_p


@pytest.mark.parametrize(
    ("freedom", "at_5_percent", "at_1_percent"),
    [
        (1, 12.706, 63.657),
        (2, 4.303, 9.925),
        (3, 3.182, 5.841),
        (4, 2.776, 4.604),
        (9, 2.262, 3.250),
        (60, 2.0, 2.660),
    ],
)
def test_students_table(freedom, at_5_percent, at_1_percent):
    assert critical_t(freedom) == pytest.approx(at_5_percent, abs=5e-4)
    assert two_sided_p(-at_1_percent, freedom) == pytest.approx(0.01, rel=2e-3)


def test_students_sleep_data():
    found = paired_difference([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4], least_spread=1e-9)
    assert found == pytest.approx((1.58, 0.7001142, 2.4598858, 0.002833), rel=1e-4)


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_equal_differences_are_no_certainty():
    assert paired_difference([0] * 5, least_spread=0.1).p == 1
    assert paired_difference([0.1] * 5, least_spread=0.1).p > LEVEL


@pytest.mark.parametrize(("shift", "least", "most"), [(0, 0.03, 0.06), (6, 0.95, 1)])
def test_how_often_any_of_three_stacks_is_said_to_differ_over_five_seeds(shift, least, most):
    """Each seed moves all stacks alike, and all are set against the first."""
    random = np.random.default_rng(0)
    scores = random.normal(size=(2000, 4, 5)) + 10 * random.normal(size=(2000, 1, 5))
    scores[:, 1] += shift
    alarms = [
        min(holm([paired_difference((other - first).tolist(), 1e-9).p for other in others])) < LEVEL
        for first, *others in scores
    ]
    assert least <= np.mean(alarms) <= most
