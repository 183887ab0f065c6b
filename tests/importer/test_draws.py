from pathlib import Path

import pytest
import torch

from importer.agreement import imported, plumb_steps
from importer.draws import CHANCES
from plumb_harness.errors import UsageError

MODELS = Path(__file__).with_name("draws.py")
ROWS = 20_000


def shares(numbers, count):
    return pytest.approx((torch.bincount(numbers, minlength=count) / len(numbers)).tolist(), abs=0.015)


def test_whole_numbers_are_drawn_with_pytorchs_chances(plumb_binary, tmp_path):
    imported(plumb_binary, MODELS, tmp_path)
    results = plumb_steps(plumb_binary, tmp_path / "workload.json", batch={"input": torch.ones(ROWS, 4)})
    number, place, first, second, one, other = results["output"].long().T

    assert shares(number + 2, 5) == [0.2] * 5
    assert place.sort().values.tolist() == list(range(ROWS))
    assert shares((place[1:] > place[:-1]).long(), 2) == [0.5, 0.5]
    # Every pair's chance, without replacement and with it.
    pairs = [(i, p, j, q) for i, p in enumerate(CHANCES) for j, q in enumerate(CHANCES)]
    assert shares(4 * first + second, 16) == [p * q / (1 - p) if i != j else 0 for i, p, j, q in pairs]
    assert shares(4 * one + other, 16) == [p * q for _, p, _, q in pairs]
    assert 1 not in torch.stack([first, second, one, other])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("many_choices", "262,144 choices"),
        ("many_choices_a_row", "262,144 choices"),
        ("many_draws", "64 draws"),
    ],
)
def test_draws_past_the_limits_are_refused(plumb_binary, tmp_path, name, cause):
    with pytest.raises(UsageError, match=f"over {cause}"):
        imported(plumb_binary, f"{MODELS}:{name}", tmp_path)
