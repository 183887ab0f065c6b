"""PyTorch's answers to the runner protocol."""

import itertools
import json
import math
import platform
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from .. import protocol
from ..protocol import Json
from .model import Model
from .settings import SETTINGS
from .training import Batch, Trainer


class Session:
    _trainer: Trainer
    _batches: Iterator[Batch]

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def answer(self, request: Json) -> Json:
        handlers = {"hello": self._hello, "load": self._load, "step": self._step, "time": self._time}
        return handlers[request["op"]](request)

    def _hello(self, _: Json) -> Json:
        versions = {"torch": torch.__version__, "python": platform.python_version()}
        return {"protocol": protocol.VERSION, "threads": torch.get_num_threads(), "versions": versions}

    def _load(self, request: Json) -> Json:
        setting = SETTINGS[request["setting"]]
        # Before any parallel work: this sets only our thread's mode, which the pool inherits as it starts.
        torch.set_flush_denormal(setting.flush_denormal)
        torch.manual_seed(0)

        workload = json.loads(Path(request["workload"]).read_text())
        channels_last = setting.channels_last and len(workload["input"]) == 3
        layout = torch.channels_last if channels_last else torch.preserve_format
        model = Model(workload).to(self._dtype)
        model.load_weights(load_file(request["weights"]))
        model.to(memory_format=layout)
        self._trainer = Trainer(model, workload, fused=setting.fused_optimizer)
        batches = [Batch.of(load_file(path), self._dtype, layout) for path in request["batches"]]
        self._batches = itertools.cycle(batches)

        features = {
            "eager": True,
            "channels-last": channels_last,
            "fused optimiser": self._trainer.optimizer.defaults.get("fused"),
            "denormals flushed": setting.flush_denormal,
            "tuned malloc": setting.environment,
        }
        return {"description": ", ".join(name for name, used in features.items() if used)}

    def _step(self, request: Json) -> Json:
        save_file(self._trainer.exact_steps(next(self._batches), request["steps"]), request["out"])
        return {}

    def _time(self, request: Json) -> Json:
        start = time.perf_counter()
        for batch in itertools.islice(self._batches, request["steps"]):
            _, loss = self._trainer.backward(batch)
            self._trainer.update()
        seconds = time.perf_counter() - start
        last = loss.item()
        return {"seconds": seconds, "loss": last if math.isfinite(last) else None}
