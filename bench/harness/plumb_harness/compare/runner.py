"""The harness's end of the runner protocol: the requests that a runner can be sent."""

import json
import math
import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from safetensors.numpy import load_file

from .. import protocol
from ..errors import UnavailableError
from ..protocol import Json
from ..results_file import MOST, MOST_ITEMS
from ..tensors import Tensors
from .inputs import Model
from .process import Process

# The types that a field of a reply may have. With None among them, it may be left out.
Fields = dict[str, tuple[type | None, ...]]
_NUMBER = (int, float)


@dataclass(frozen=True)
class Greeting:
    threads: int
    versions: dict[str, str]
    # cpu or cuda.
    device: str
    device_description: str
    emulated: bool
    cautions: list[str] = field(default_factory=list)
    # From Plumb alone.
    build: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Loaded:
    description: str
    departures: dict[str, str]
    flops: float | None


@dataclass(frozen=True)
class Window:
    # By the runner's clock, and from request to reply by ours.
    seconds: float
    wall_seconds: float
    skipped_steps: int = 0
    peak_device_bytes: int | None = None


class KernelRow(NamedTuple):
    """One layer's kernels in one phase of a step."""

    layer: str
    phase: str
    ms: float
    kernels: float = 1
    flops: float = 0


def _is_amount(value: object) -> bool:
    return isinstance(value, _NUMBER) and 0 <= value <= MOST


def _kernel_row(fields: object) -> KernelRow | None:
    if not (isinstance(fields, dict) and fields.keys() >= {"layer", "phase", "ms"}):
        return None
    row = KernelRow(**{key: fields[key] for key in KernelRow._fields if key in fields})
    is_sound = isinstance(row.layer, str) and row.phase in protocol.PHASES and all(map(_is_amount, row[2:]))
    return row if is_sound else None


def _texts(fields: Json | None) -> dict[str, str]:
    return {key: str(value) for key, value in (fields or {}).items()}


def _loss(value: float | None) -> float | None:
    """Rounding can take a loss just below zero."""
    return max(value, 0) if value is not None and abs(value) <= MOST else None


class Runner:
    """A request that crashes, hangs or is refused raises StackError, with the log."""

    def __init__(self, process: Process) -> None:
        self.process = process
        # The loaded model's, which is removed however the comparison ends.
        self._folder: Path | None = None

    def close(self) -> None:
        self.process.close()

    def hello(self) -> Greeting:
        fields: Fields = {"protocol": (int,), "threads": (int,), "versions": (dict,)}
        fields |= {"device": (str, None), "device_description": (str, None), "emulated": (bool, None)}
        fields |= {"cautions": (list, None), "build": (dict, None)}
        reply = self._ask({"op": "hello"}, fields)
        version, threads, versions, device, description, emulated, cautions, build = reply
        if version != protocol.VERSION:
            raise self.process.failure(f"speaks protocol {version}, not {protocol.VERSION}")
        notes = list(map(str, cautions or []))[:MOST_ITEMS]
        return Greeting(
            threads, _texts(versions), device or "", description or "", bool(emulated), notes, _texts(build)
        )

    def load(self, model: Model, options: Json) -> Loaded:
        self._folder = model.workload.parent
        files = {key: value for key, value in model._asdict().items() if value is not None}
        description, departures, flops = self._ask(
            {"op": "load", **files, "options": options},
            {"description": (str,), "departures": (dict, None), "flops": (*_NUMBER, None)},
        )
        return Loaded(description, _texts(departures), flops)

    def step(self, steps: int) -> Tensors:
        return self._tensors({"op": "step", "steps": steps})

    def update(self, gradients: Sequence[Path]) -> Tensors:
        return self._tensors({"op": "update", "gradients": gradients})

    def predict(self, rows: int) -> Tensors:
        return self._tensors({"op": "predict", "rows": rows})

    def time(self, steps: int) -> Window:
        return self._window({"op": "time", "steps": steps}, "loss")

    def infer(self, steps: int, rows: int, wait_each: bool) -> Window:
        return self._window({"op": "infer", "steps": steps, "rows": rows, "wait_each": wait_each}, "output")

    def profile(self, steps: int) -> tuple[list[KernelRow], dict[str, int]]:
        """Also, from Plumb alone, how many values each trained parameter has."""
        fields: Fields = {"layers": (list,), "trained": (dict, None)}
        layers, trained = self._ask({"op": "profile", "steps": steps}, fields)
        rows = list(filter(None, map(_kernel_row, layers)))
        if not rows or len(rows) < len(layers):
            raise self.process.failure("answered `profile` without a `layer`, `phase` and `ms` in each row")
        return rows, trained or {}

    def initialize(self, workload: Path, seed: int, out: Path) -> None:
        self._ask({"op": "initialize", "workload": workload, "seed": seed, "out": out}, {})

    def hold(self, train: Path, test: Path, rows: int) -> None:
        self._ask({"op": "hold", "train": train, "test": test, "rows": rows}, {})

    def begin(self, weights: Path, seed: int) -> None:
        self._ask({"op": "begin", "weights": weights, "seed": seed}, {})

    def train(self, order: Path, patience: float = 0) -> float | None:
        """The mean loss, or None if it has diverged."""
        return _loss(*self._ask({"op": "train", "order": order}, {"loss": (*_NUMBER, None)}, patience))

    def evaluate(self, patience: float = 0) -> tuple[float | None, float | None]:
        """The test loss, as train() gives one, and the accuracy."""
        fields: Fields = {"loss": (*_NUMBER, None), "accuracy": (*_NUMBER, None)}
        loss, accuracy = self._ask({"op": "evaluate"}, fields, patience)
        if accuracy is not None and not 0 <= accuracy <= 1:
            raise self.process.failure(f"gave an accuracy of {accuracy!r}, which is not from 0 to 1")
        return _loss(loss), accuracy

    def _window(self, request: Json, value_name: str) -> Window:
        fields: Fields = {"seconds": _NUMBER, "value": (*_NUMBER, None)}
        fields |= {"skipped_steps": (int, None), "peak_device_bytes": (int, None)}
        start = time.perf_counter()
        seconds, value, skipped, peak = self._ask(request, fields)
        window = Window(seconds, time.perf_counter() - start, skipped or 0, peak)
        if value is None or not math.isfinite(value):
            raise self.process.failure(f"gave a non-finite {value_name} while it was being timed")
        if not 0 < seconds <= 1.01 * window.wall_seconds:
            raise self.process.failure(f"gave {seconds!r} s for a window of {window.wall_seconds:.3g} s")
        if not 0 <= window.skipped_steps <= request["steps"]:
            raise self.process.failure(f"gave {skipped} as the skipped steps of {request['steps']}")
        return window

    def _tensors(self, request: Json) -> Tensors:
        # A new place each time, or a runner that writes nothing would pass with an earlier file.
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            out = Path(folder) / "out.safetensors"
            self._ask({**request, "out": out}, {})
            try:
                return load_file(out)
            except (OSError, SafetensorError, TypeError) as error:
                raise self.process.failure(f"wrote no readable tensors: {error}") from None

    def _ask(self, request: Json, fields: Fields, patience: float = 0) -> list[Any]:
        op = request["op"]
        line = self.process.exchange(json.dumps(request, default=os.fspath), op, patience)
        try:
            reply = dict(json.loads(line))
        except (ValueError, TypeError):
            raise self.process.failure(f"answered `{op}` outside the protocol: {line[:200]!r}") from None
        if "unavailable" in reply:
            raise UnavailableError(str(reply["unavailable"]))
        if "error" in reply:
            raise self.process.failure(f"refused `{op}`: {reply['error']}")
        for name, types in fields.items():
            if (None if reply.get(name) is None else type(reply[name])) not in types:
                raise self.process.failure(f"answered `{op}` without a valid {name!r}: {line[:200]!r}")
        return [reply.get(name) for name in fields]
