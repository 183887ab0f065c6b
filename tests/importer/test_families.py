import re
from pathlib import Path

import pytest
from safetensors.torch import load_file

from importer.agreement import assert_agrees, imported, plumb_steps, pytorch_steps

FILE = Path(__file__).with_name("families.py")
FAMILIES = (
    *(
        "mobilenet_v3",
        "efficientnet",
        "convnext",
        "vit",
        "swin",
        "regnet",
        "mixer",
        "shufflenet",
        "squeezenet",
    ),
    *(
        "mnasnet",
        "lraspp",
        "gpt2",
        "llama",
        "bert",
        "t5",
        "transformer",
        "lstm",
        "unet",
        "lstm_language_model",
    ),
)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_trains_as_in_pytorch_at_any_batch_size_and_plans_for_an_h100(
    plumb, plumb_binary, tmp_path, family
):
    name = f"{FILE}:{family}"
    workload = imported(plumb_binary, name, tmp_path)
    assert_agrees(plumb_steps(plumb_binary, workload, "--steps", "3"), pytorch_steps(name, 3))

    fewer = {key: tensor[:5] for key, tensor in load_file(tmp_path / "batch.safetensors").items()}
    assert_agrees(plumb_steps(plumb_binary, workload, batch=fewer), pytorch_steps(name, 1, fewer))

    if spelled_out := {"gpt2": "gelu_tanh", "llama": "rms_norm", "t5": "rms_norm"}.get(family):
        assert f"{spelled_out}_grad" in plumb("describe", tmp_path / "workload.json", "--plan").stdout

    plan = plumb("describe", tmp_path / "workload.json", "--plan", "--for", "h100", check=False)
    if "without CUDA" not in plan.stderr:
        assert re.search(r"\d+ launches, \d+ MB moved\n$", plan.stdout), plan.stderr
