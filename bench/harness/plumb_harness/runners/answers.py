"""Answers the protocol's requests from a Framework, so that all of them are timed by the same code."""

import json
import math
import platform
import time
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from .. import protocol
from ..protocol import Json
from ..tensors import Array, Tensors
from .layers import read_layers
from .scores import scores
from .session import Framework, Job, Session


def _save(tensors: Tensors, path: str) -> None:
    save_file({name: np.asarray(values, order="C") for name, values in tensors.items()}, path)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _finite_mean(values: Array) -> float | None:
    return _finite(float(values.mean()))


class Answers:
    """A method for each request."""

    _session: Session[Any]
    _test_targets: Array

    def __init__(self, framework: Framework) -> None:
        self._framework = framework

    def hello(self, _: Json) -> Json:
        versions = {**self._framework.versions, "python": platform.python_version()}
        return {"protocol": protocol.VERSION, "threads": self._framework.threads, "versions": versions}

    def load(self, request: Json) -> Json:
        # The old model goes first, so that two never have to fit on the device.
        vars(self).pop("_session", None)
        workload = json.loads(Path(request["workload"]).read_text())
        batches = [load_file(path) for path in request["batches"]]
        layers = read_layers(json.loads(Path(request["layers"]).read_text())) if "layers" in request else ()
        job = Job(
            workload,
            load_file(request["weights"]),
            batches,
            request["options"],
            layers,
            request.get("model_file"),
        )
        self._session = self._framework.load(job)
        return {"description": self._session.description, "departures": dict(self._session.departures)}

    def step(self, request: Json) -> Json:
        first = self._session.exact_step()
        later = [self._session.exact_step()["loss"] for _ in range(request["steps"] - 1)]
        losses = np.hstack([first["loss"], *later])
        _save({**first, "loss": losses, **self._session.weights()}, request["out"])
        return {}

    def update(self, request: Json) -> Json:
        for path in request["gradients"]:
            self._session.update(load_file(path))
        _save(self._session.weights(), request["out"])
        return {}

    def predict(self, request: Json) -> Json:
        _save({"output": self._session.read(self._session.predict(request["rows"]))}, request["out"])
        return {}

    def time(self, request: Json) -> Json:
        session = self._session
        earlier_skips = session.skipped_steps()
        start = time.perf_counter()
        loss = session.train(request["steps"])
        session.wait(loss)
        return {
            "seconds": time.perf_counter() - start,
            "value": _finite_mean(session.read(loss)),
            "skipped_steps": session.skipped_steps() - earlier_skips,
            "peak_device_bytes": session.peak_device_bytes(),
        }

    def infer(self, request: Json) -> Json:
        session, rows, wait_each = self._session, request["rows"], request["wait_each"]
        start = time.perf_counter()
        for remaining in reversed(range(request["steps"])):
            output = session.predict(rows)
            if wait_each or not remaining:
                session.wait(output)
        return {"seconds": time.perf_counter() - start, "value": _finite_mean(session.read(output))}

    def profile(self, request: Json) -> Json:
        return {"layers": [row._asdict() for row in self._session.profile(request["steps"])]}

    def hold(self, request: Json) -> Json:
        test, rows = load_file(request["test"]), request["rows"]
        self._test_targets = test["target"]
        starts = range(0, len(self._test_targets), rows)
        batches = [{name: values[start : start + rows] for name, values in test.items()} for start in starts]
        self._session.hold(load_file(request["train"]), batches)
        return {}

    def begin(self, request: Json) -> Json:
        self._session.begin(load_file(request["weights"]), request["seed"])
        return {}

    def train(self, request: Json) -> Json:
        tensors = load_file(request["order"])
        order, ends = tensors["order"], np.cumsum(tensors["sizes"])
        return {"loss": _finite(self._session.train_on(np.split(order, ends[:-1])) / len(order))}

    def evaluate(self, _: Json) -> Json:
        outputs = np.concatenate([self._session.read(output) for output in self._session.test_outputs()])
        loss, accuracy = scores(outputs, self._test_targets)
        return {"loss": _finite(loss), "accuracy": accuracy}
