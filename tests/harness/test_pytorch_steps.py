"""As much of the PyTorch runner's GPU settings and loss scaling as a CPU can show."""

import pytest
import torch

from plumb_harness.precisions import PRECISIONS
from plumb_harness.runners.pytorch.model import Model
from plumb_harness.runners.pytorch.settings import settings
from plumb_harness.runners.pytorch.training import Batch, Trainer
from plumb_harness.runners.pytorch.variants import eager, fastest

WORKLOAD = {
    "input": [4],
    "layers": [{"type": "linear", "features": 1}],
    "loss": "mse",
    "optimizer": {"type": "adam", "lr": 0.1},
    "schedule": {"type": "cosine", "warmup_steps": 2, "total_steps": 5},
}
BATCH = Batch(torch.ones(2, 4), torch.full((2, 1), 8.0), None)


def new_trainer(precision="fp32", setting="default", **changes):
    torch.manual_seed(0)
    workload = WORKLOAD | changes
    return Trainer(Model(workload), workload, settings("cuda")[setting], PRECISIONS[precision])


def test_a_rate_held_in_a_tensor_follows_the_schedule():
    sgd = {"type": "sgd", "lr": 0.01}
    plain, tuned = (new_trainer(setting=name, optimizer=sgd) for name in ("default", "tuned"))
    assert isinstance(tuned.optimizer.param_groups[0]["lr"], torch.Tensor)
    torch.testing.assert_close(tuned.exact_steps(BATCH, 5), plain.exact_steps(BATCH, 5))


def test_skipped_steps_are_counted():
    trainer = new_trainer("mixed-fp16")
    window = eager(trainer, [BATCH]).time(10)
    (updates,) = {state["step"].item() for state in trainer.optimizer.state.values()}
    assert 0 < window.skipped_steps == 10 - updates


def broken(*_):
    raise RuntimeError("no compiler\nand much more")


def test_a_variant_that_fails_is_passed_over_and_named():
    loop, outcome = fastest({"broken": broken, "eager": eager}, new_trainer, [BATCH])
    assert outcome.startswith("eager (tried: broken failed: no compiler; eager ")
    assert loop.time(1).skipped_steps == 0
    with pytest.raises(RuntimeError, match="broken failed"):
        fastest({"broken": broken}, new_trainer, [BATCH])
