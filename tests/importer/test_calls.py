from pathlib import Path

import pytest
import torch

from importer.agreement import assert_agrees, imported, plumb_steps, pytorch_steps


@pytest.mark.parametrize("group", ["elementwise", "shapes", "reductions", "layers"])
def test_calls_give_pytorchs_values_and_gradients_on_other_rows_than_the_examples(
    plumb_binary, tmp_path, group
):
    name = f"{Path(__file__).with_name('calls.py')}:{group}"
    workload = imported(plumb_binary, name, tmp_path)
    batch = {"input": torch.randn(5, 4, 6, 6, generator=torch.Generator().manual_seed(1))}
    assert_agrees(plumb_steps(plumb_binary, workload, batch=batch), pytorch_steps(name, 1, batch), bound=1e-5)
