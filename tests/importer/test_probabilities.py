import pytest
import torch
import torch.nn.functional as F

from plumb_harness.errors import UsageError
from plumb_harness.importer.export import export
from plumb_harness.importer.objective import Objective

LOGITS, PLAIN = F.binary_cross_entropy_with_logits, F.binary_cross_entropy
ONES = torch.ones(4, 1)


def keys(loss, target=ONES, last=None):
    model = torch.nn.Sequential(torch.nn.Linear(3, 1), last or torch.nn.Identity())
    objective = Objective(model, (torch.randn(4, 3),), target, loss)
    _, found = export(objective, list(objective.example.values()), training=False)
    return found[1].keys("target", objective.example["target"], is_target=True) if found else {}


def test_the_target_and_the_output_are_known_through_views_and_casts():
    logit = {"probability": True, "output": "logit"}
    assert keys(torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor(2.0), reduction="sum")) == logit
    assert keys(lambda o, t: PLAIN(o.sigmoid().view(-1), t.squeeze(1))) == logit
    assert keys(lambda o, t: LOGITS(o, t.float()), ONES.long()) == logit | {"limit": 2}
    assert keys(torch.nn.BCELoss(), last=torch.nn.Sigmoid()) == logit | {"output": "probability"}
    assert keys(lambda o, t: LOGITS(1 - o, t)) == {"probability": True}


def test_only_a_loss_that_changes_or_masks_its_target_takes_other_values():
    assert keys(lambda o, t: LOGITS(o, t / 255), 255 * ONES) == {}
    assert keys(lambda o, t: (LOGITS(o, t, reduction="none") * (t >= 0)).mean(), -ONES) == {}
    with pytest.raises(UsageError, match="needs target to be from 0 to 1"):
        keys(LOGITS, 2 * ONES)
