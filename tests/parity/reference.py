"""Weights and batches for a workload, and what PyTorch makes of them in float64."""

import numpy as np
import torch

from parity.masks import use_plumb_masks
from plumb_harness.compare.agreement import difference, differences, gradient_noise, rms
from plumb_harness.compare.batches import random_input, random_target
from plumb_harness.runners.pytorch.model import Model
from plumb_harness.runners.pytorch.training import Batch, Trainer

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)


def random_weights(model, random):
    """Of a size that keeps the signal alive in a deep net, and never the 0 or 1 that would hide a fault."""
    weights = {}
    for name, tensor in model.weights().items():
        noise = random.standard_normal(tuple(tensor.shape), dtype=np.float32)
        if name.endswith("num_batches_tracked"):
            weights[name] = np.array(0)
        elif tensor.dim() > 1:
            weights[name] = noise * tensor[0].numel() ** -0.5
        elif name.endswith(("weight", "running_var")):
            weights[name] = np.exp(noise / 4)
        else:
            weights[name] = noise / 10
    return weights


def random_start(workload, rows, random):
    """Weights and a batch."""
    model = Model(workload)
    target = random_target(workload, (rows, *model.output_shape), random)
    return random_weights(model, random), {"input": random_input(workload, rows, random), "target": target}


def as_torch(tensors):
    return {name: torch.from_numpy(values) for name, values in tensors.items()}


def float64_model(workload, weights):
    model = Model(workload).double()
    model.load_weights(as_torch(weights))
    return model


def train(workload, weights, batch, steps, seed=0, watch=None):
    """What `plumb step` should write. `watch` is given the model first."""
    model = float64_model(workload, weights)
    use_plumb_masks(model, seed)
    if watch:
        watch(model)
    tensors = Trainer(model, workload).exact_steps(Batch.of(as_torch(batch), torch.float64), steps)
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def predict(workload, weights, batch):
    """The `output` of `plumb step --eval`."""
    rows = Batch.of(as_torch(batch), torch.float64)
    with torch.no_grad():
        return float64_model(workload, weights).eval()(rows.input, rows.lengths).numpy()


def faults(actual, expected, start, optimizer, tolerance, movement):
    """How `actual` is wrong. A weight is held to a share, `movement`, of how far it should have moved."""
    found = list(differences(actual, expected, tolerance))
    found += [f"{name} is unexpected" for name in actual.keys() - expected.keys()]
    steps = len(expected["loss"])
    # Each step also carries the gradients' rounding error into the weights, scaled by at most this.
    gain = optimizer["lr"] / optimizer.get("eps", 1)
    noise = gradient_noise(expected, tolerance)
    for name, before in start.items():
        after = expected[name]
        rounding = gain * noise.get(f"grad.{name}", 0) + FLOAT32_EPSILON * rms(after)
        found.append(difference(name, actual, after, movement * rms(after - before) + steps * rounding))
    return [fault for fault in found if fault]
