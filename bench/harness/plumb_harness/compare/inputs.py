"""The files from which every stack starts: workloads, weights and batches."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from ..errors import StackError, UnavailableError
from ..graphs import Graph
from ..importer.source import Source
from ..protocol import Json
from ..tensors import Array, Tensors
from ..workloads import with_run_length
from .batches import random_input, random_target
from .binary import available_memory, last_words, run_plumb
from .data import Data

GATE_ROWS = 8
# Each timed input comes round with several different targets. No model can learn that by heart, so the loss
# never collapses and takes the gradients into the slow, denormal range.
TIMED_INPUTS = 4
TARGETS_PER_INPUT = 2
SCHEDULE_STEPS = 10_000


class Model(NamedTuple):
    """The files of a `load` request."""

    workload: Path
    # What `plumb describe --layers` prints for it, unless it is imported.
    layers: Path | None
    weights: Path
    batches: list[Path]
    # FILE.py:NAME, if it is imported from one that the user has named.
    model_file: str | None = None


class Inputs:
    """Writes one workload's files into a folder. Without data or an example, the batches are random."""

    def __init__(
        self,
        plumb: Path,
        workload: Json,
        folder: Path,
        data: Data | None = None,
        source: Source | None = None,
    ) -> None:
        self._plumb, self.folder, self.given_workload, self.source = plumb, folder, workload, source
        self.workload = with_run_length(workload, SCHEDULE_STEPS)
        self.workload_file = self.write_workload("workload", self.workload)
        self.gate_rows, self.least_rows = GATE_ROWS, 1
        batches = self._from_example(Graph(workload)) if "graph" in workload else self._from_draws(data)
        self.timed = self._model(self.workload_file, self.workload, self.weights, batches)

    def _from_example(self, graph: Graph) -> list[Path]:
        """Gives the timed batches. Only the user knows what makes a valid row, so none is made up."""
        self.weights, example = graph.weights_file, load_file(graph.example_file)
        count = len(next(iter(example.values())))
        self.least_rows = graph.least_rows
        self.gate_rows = max(min(count, GATE_ROWS), graph.least_rows)

        def rows(size: int, target_shift: int = 0) -> Tensors:
            return {
                name: values[(np.arange(size) + target_shift * (name == graph.target)) % count]
                for name, values in example.items()
            }

        self.gate_batch = self.write_tensors("gate", rows(self.gate_rows))
        self.outputs_per_row = math.prod(self._output(self.gate_batch).shape[1:])
        self._check_batch_size(sum(values[0].size for values in example.values()), TARGETS_PER_INPUT)
        shifts = range(TARGETS_PER_INPUT)
        return [self.write_tensors(f"timed-{i}", rows(self.workload["batch"], i)) for i in shifts]

    def _from_draws(self, data: Data | None) -> list[Path]:
        """Gives the timed batches."""
        workload = self.workload
        self.weights = self._write_weights()
        if data:
            data.start_from_word_vectors(self.weights)

        random = np.random.default_rng(0)

        def draw(rows: int) -> Tensors:
            return data.rows(rows, random) if data else {"input": random_input(workload, rows, random)}

        gate_rows = draw(GATE_ROWS)
        sample_shape = self._output(self.write_tensors("probe", {"input": gate_rows["input"]})).shape[1:]
        self.outputs_per_row = math.prod(sample_shape)
        self._check_batch_size(math.prod(workload["input"]), TIMED_INPUTS * TARGETS_PER_INPUT)

        def write_batch(name: str, rows: Tensors) -> Path:
            """The target is random unless the rows have their own."""
            target = random_target(workload, (len(rows["input"]), *sample_shape), random)
            return self.write_tensors(name, {"target": target, **rows})

        self.gate_batch = write_batch("gate", gate_rows)
        timed = [draw(workload["batch"]) for _ in range(TIMED_INPUTS)]
        timed += [{"input": rows["input"]} for rows in timed] * (TARGETS_PER_INPUT - 1)
        return [write_batch(f"timed-{i}", rows) for i, rows in enumerate(timed)]

    def for_gate(self, name: str, workload: Json) -> Model:
        """A variation of the workload, with its weights and a few rows."""
        return self.write_model(name, workload, self.weights, [self.gate_batch])

    def write_model(self, name: str, workload: Json, weights: Path, batches: list[Path]) -> Model:
        return self._model(self.write_workload(name, workload), workload, weights, batches)

    def write_workload(self, name: str, workload: Json) -> Path:
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(workload))
        return path

    def write_tensors(self, name: str, tensors: Tensors) -> Path:
        path = self.folder / f"{name}.safetensors"
        # So that a full disk is an OSError.
        path.write_bytes(save(tensors))
        return path

    def _model(self, file: Path, workload: Json, weights: Path, batches: list[Path]) -> Model:
        if "graph" in workload:
            return Model(file, None, weights, batches, str(self.source) if self.source else None)
        layers = file.with_suffix(".layers.json")
        layers.write_text(run_plumb(self._plumb, "describe", "--layers", file))
        return Model(file, layers, weights, batches)

    def _check_batch_size(self, inputs_per_row: int, batches: int) -> None:
        """What no stack can train on is said once, and is no stack's fault."""
        plumb, rows = self._plumb, self.workload["batch"]
        row_bytes = 4 * (inputs_per_row + self.outputs_per_row)
        # A runner holds them as they were read, and in its own layout.
        if (needed := 2 * batches * rows * row_bytes) > available_memory(plumb):
            raise UnavailableError(
                f"batches of {rows} rows need {needed / 2**30:,.1f} GiB, which is not free"
            )
        if rows == 1:
            try:
                run_plumb(plumb, "describe", self.workload_file, "--plan", "--device", "cpu")
            except StackError as error:
                raise UnavailableError(f"no stack can train on one row: {last_words(error)}") from None

    def _write_weights(self) -> Path:
        """The checkpoint of the shortest run: the workload's own initialiser, with no framework needed."""
        run = self.folder / "start"
        options = f"--data synthetic --steps 1 --batch-size {GATE_ROWS} --device cpu --kernels library"
        run_plumb(self._plumb, "train", self.workload_file, *options.split(), "--out", run)
        return run / "model.safetensors"

    def _output(self, batch: Path) -> Array:
        out = self.folder / "probed.safetensors"
        files: list[str | Path] = ["--weights", self.weights, "--batch", batch, "--out", out]
        run_plumb(
            self._plumb,
            "step",
            self.workload_file,
            *files,
            "--eval",
            "--device",
            "cpu",
            "--kernels",
            "library",
        )
        return load_file(out)["output"]
