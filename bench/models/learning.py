"""Trains a model file on real data in Plumb and in PyTorch, from the same weights, over several seeds.

PYTHONPATH=bench/harness python bench/models/learning.py transformers/encoder_decoder --data nyc_taxi.csv

A seed decides the order of the samples and the dropout, and each side draws its own. PyTorch scores both
sides' weights on the part that Plumb holds out.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file

from plumb_harness.importer.model_file import ModelFile, load
from plumb_harness.importer.source import Source

Part = dict[str, torch.Tensor]


def losses(file: ModelFile, part: Part, order: torch.Tensor) -> Iterator[tuple[torch.Tensor, int]]:
    """Each batch's loss and rows."""
    example = file.objective.example
    for rows in torch.split(order, size(example)):
        yield file.objective(*(part[name][rows] for name in example))[1], len(rows)


def size(part: Part) -> int:
    return len(next(iter(part.values())))


def score(file: ModelFile, part: Part) -> float:
    file.objective.eval()
    with torch.no_grad():
        total = sum(loss.item() * rows for loss, rows in losses(file, part, torch.arange(size(part))))
    return total / size(part)


def random_at(seed: int, index: int) -> int:
    """SplitMix64, as in core/random.h."""
    bits = (seed + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


def plumbs_order(samples: int, seed: int, epoch: int) -> torch.Tensor:
    """The shuffle of data/src/batches.cpp."""
    stream, order = random_at(random_at(seed, 1 << 60), epoch), list(range(samples))
    for draw, place in enumerate(range(samples - 1, 0, -1)):
        other = random_at(stream, draw) % (place + 1)
        order[place], order[other] = order[other], order[place]
    return torch.tensor(order)


def train(file: ModelFile, part: Part, epochs: int, seed: int, same_order: bool) -> None:
    torch.manual_seed(seed)
    file.objective.train()
    for epoch in range(epochs):
        order = plumbs_order(size(part), seed, epoch) if same_order else torch.randperm(size(part))
        for loss, _rows in losses(file, part, order):
            file.optimizer.zero_grad()
            torch.autograd.backward(loss)
            file.update()


def compare(options: argparse.Namespace, folder: Path) -> None:
    def plumb(*arguments: object) -> None:
        subprocess.run([options.plumb, *map(str, arguments)], stdout=sys.stderr, check=True)

    source, workload = Source.parse(options.model), folder / "model/workload.json"
    plumb("import", source, "--out", workload.parent, "--python", sys.executable)
    plumb("data", "export", workload, "--data", options.data, "--out", folder / "data")
    training, held_out = (load_file(folder / f"data/{part}.safetensors") for part in ("train", "test"))
    print(f"held-out loss at the start: {score(load(source), held_out):.4f}", flush=True)
    found: dict[str, list[float]] = {"Plumb": [], "PyTorch": []}
    for seed in range(1, options.seeds + 1):
        run = folder / f"run-{seed}"
        how = ("--epochs", options.epochs, "--seed", seed, "--threads", options.threads, "--device", "cpu")
        plumb("train", workload, "--data", options.data, *how, "--out", run)
        ours, theirs = load(source), load(source)
        ours.model.load_state_dict(load_file(run / "model.safetensors"))
        train(theirs, training, options.epochs, seed, options.same_order)
        for name, file in zip(found, (ours, theirs), strict=True):
            found[name].append(score(file, held_out))
            print(f"seed {seed}, {name}: {found[name][-1]:.4f}", flush=True)
    for name, scores in found.items():
        print(f"{name}: mean {statistics.mean(scores):.4f}, from {min(scores):.4f} to {max(scores):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="FILE.py[:NAME], or a shipped model's name")
    parser.add_argument("--data", required=True)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--same-order", action="store_true", help="give PyTorch the samples in Plumb's order")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--plumb", default=Path(__file__).parents[2] / "build/bin/plumb")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder))


if __name__ == "__main__":
    main()
