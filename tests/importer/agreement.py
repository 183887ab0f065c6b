"""Imports a model file, and holds Plumb's steps to those of the module and its own optimiser in float64."""

import json
import subprocess

import torch
from safetensors.torch import load_file, save_file

from plumb_harness.importer.model import import_model
from plumb_harness.importer.model_file import load
from plumb_harness.importer.random_ops import RandomOpsOff
from plumb_harness.importer.source import Source


def imported(binary, name, folder):
    """Gives the workload file, with random ops off."""
    import_model(Source.parse(str(name)), folder, binary)
    workload = folder / "fixed.json"
    workload.write_text(
        json.dumps({**json.loads((folder / "workload.json").read_text()), "random_ops": False})
    )
    return workload


def plumb_steps(binary, workload, *options, batch=None):
    folder = workload.parent
    if batch:
        save_file(batch, folder / "rows.safetensors")
    files = (
        "--batch",
        folder / ("rows.safetensors" if batch else "batch.safetensors"),
        "--out",
        folder / "out.safetensors",
    )
    subprocess.run(
        [binary, "step", workload, "--weights", folder / "model.safetensors", *files, *options], check=True
    )
    return load_file(folder / "out.safetensors")


def pytorch_steps(name, steps, batch=None, dtype=torch.float64):
    """What `plumb step` writes."""
    model_file = load(Source.parse(str(name)))
    objective, model = model_file.objective.to(dtype).train(), model_file.model
    given = [(batch or objective.example)[key] for key in objective.example]
    tensors = [x.to(dtype) if x.is_floating_point() else x for x in given]
    results, losses = {}, []
    torch.set_default_dtype(dtype)
    try:
        for step in range(steps):
            model.zero_grad()
            with RandomOpsOff():
                output, loss = objective(*(x.clone() for x in tensors))
            loss.backward()
            losses.append(loss.item())
            if step == 0:
                results = {
                    f"grad.{key}": p.grad.clone() for key, p in model.named_parameters() if p.grad is not None
                }
                results["output"] = output.detach().clone()
            model_file.update()
    finally:
        torch.set_default_dtype(torch.float32)
    return {**results, **model.state_dict(), "loss": torch.tensor(losses, dtype=torch.float64)}


def errors(found, expected):
    """Relative to the lengths, which have a floor, since a tiny gradient may be all rounding."""
    assert set(found) == set(expected)
    lengths = {name: tensor.double().norm().item() for name, tensor in expected.items()}
    floor = 1e-2 * max(length for name, length in lengths.items() if name.startswith("grad."))
    return {
        name: (found[name] - tensor.double()).norm().item()
        / max(lengths[name], floor if name.startswith("grad.") else 1e-2)
        for name, tensor in expected.items()
    }


def assert_agrees(found, expected, bound=1e-4):
    assert {name: error for name, error in errors(found, expected).items() if not error <= bound} == {}
