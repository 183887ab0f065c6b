"""The user's data set, as the tensors that `plumb data export` makes of it for every stack."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save

from ..errors import StackError, UsageError
from ..protocol import Json
from ..results_training import DataFacts
from ..tensors import Array, Tensors
from .binary import last_words, run_plumb

_PADDING_NOTICE = (
    "every stack runs each text at full length, with its padding first; `plumb train` skips the padding"
)


@dataclass(frozen=True)
class Data:
    # Left out of a plan's digest, since it is temporary.
    folder: Path = field(repr=False)
    facts: DataFacts

    @property
    def train(self) -> Path:
        return self.folder / "train.safetensors"

    @property
    def test(self) -> Path:
        return self.folder / "test.safetensors"

    def rows(self, count: int, random: np.random.Generator) -> Tensors:
        """Of the training part, drawn from all of it, since a set may be sorted by class."""
        samples = self.facts.train_samples
        indices = random.choice(samples, count, replace=count > samples).tolist()
        with safe_open(self.train, "numpy") as file:
            parts = {name: file.get_slice(name) for name in ("input", "target")}
            return {name: np.concatenate([part[i : i + 1] for i in indices]) for name, part in parts.items()}

    def start_from_word_vectors(self, weights: Path) -> None:
        """If there are any."""
        if (start := self.folder / "start.safetensors").exists():
            weights.write_bytes(save(load_file(weights) | load_file(start)))


def padding_first(sequences: Array, lengths: Array) -> Array:
    """So that a recurrent layer that takes no lengths ends on a text's last word."""
    moved = np.empty_like(sequences)
    for length in np.unique(lengths):
        moved[lengths == length] = np.roll(sequences[lengths == length], -length, axis=1)
    return moved


def _samples_and_names(path: Path) -> tuple[int, list[str]]:
    with safe_open(path, "numpy") as file:
        return file.get_slice("input").get_shape()[0], file.keys()


def _drop_lengths(path: Path) -> None:
    tensors = load_file(path)
    tensors["input"] = padding_first(tensors["input"], tensors.pop("lengths"))
    path.write_bytes(save(tensors))


def export(plumb: Path, workload: Json, arguments: Sequence[str], folder: Path) -> tuple[Json, Data]:
    """The workload as the data adapts it, and the data. `arguments` are --data and its options."""
    folder.mkdir()
    given, out = folder / "given.json", folder / "exported"
    given.write_text(json.dumps(workload))
    try:
        run_plumb(plumb, "data", "export", given, *arguments, "--out", out)
    except StackError as error:
        raise UsageError(last_words(error).replace(str(given), workload["name"])) from None

    about = json.loads((out / "data.json").read_text())
    counts, notices = [], list(about["notices"])
    for part in ("train", "test"):
        samples, names = _samples_and_names(path := out / f"{part}.safetensors")
        counts.append(samples)
        if "lengths" in names:
            _drop_lengths(path)
            notices = list(dict.fromkeys([*notices, _PADDING_NOTICE]))
    facts = DataFacts(about["fingerprint"], counts[0], counts[1], notices)
    return json.loads((out / "workload.json").read_text()), Data(out, facts)
