"""PyTorch's answers to the runner protocol."""

import json
import math
import platform
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from .. import protocol
from ..precisions import Precision
from ..protocol import Json
from .model import Model
from .settings import settings
from .training import Batch, Trainer
from .variants import GPU_VARIANTS, Loop, eager, fastest


class Session:
    _trainer: Trainer
    _batches: list[Batch]
    _loop: Loop | None

    def __init__(self, device: torch.device, precision: Precision) -> None:
        self._device, self._precision = device, precision
        self._dtype: torch.dtype = getattr(torch, precision.weights)
        # Left alone, PyTorch uses TF32 in convolutions and recurrent layers but not in matrix products.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision.tf32

    def answer(self, request: Json) -> Json:
        handlers = {"hello": self._hello, "load": self._load, "step": self._step, "time": self._time}
        return handlers[request["op"]](request)

    def _hello(self, _: Json) -> Json:
        versions = {"torch": torch.__version__, "python": platform.python_version()}
        if self._device.type == "cuda":
            if (index := self._device.index or 0) >= torch.cuda.device_count():
                return {"unavailable": f"torch {torch.__version__} sees no GPU {index}"}
            torch.cuda.set_device(index)
            versions["torch's cuDNN"] = str(torch.backends.cudnn.version())  # type: ignore[no-untyped-call]
        return {"protocol": protocol.VERSION, "threads": torch.get_num_threads(), "versions": versions}

    def _load(self, request: Json) -> Json:
        self._setting = setting = settings(self._device.type)[request["setting"]]
        # Before any parallel work: this sets only our thread's mode, which the pool inherits as it starts.
        torch.set_flush_denormal(setting.flush_denormal)
        torch.backends.cudnn.benchmark = setting.cudnn_benchmark
        torch.manual_seed(0)

        workload = json.loads(Path(request["workload"]).read_text())
        channels_last = setting.channels_last and len(workload["input"]) == 3
        layout = torch.channels_last if channels_last else torch.preserve_format
        self._new_trainer = partial(self._make_trainer, workload, request["weights"], layout)
        self._trainer, self._loop = self._new_trainer(), None
        self._batches = [
            Batch.of(load_file(p), self._dtype, layout, self._device) for p in request["batches"]
        ]

        epsilon = self._trainer.optimizer.defaults.get("eps")
        if epsilon and not torch.tensor(epsilon, dtype=self._dtype):
            reason = (
                f"PyTorch's optimiser works in the weights' type, where its epsilon of {epsilon:g} is zero"
            )
            return {"unavailable": reason}
        features = {
            "eager": not setting.graphs,
            "autocast": self._precision.mixed,
            "channels-last": channels_last,
            "fused optimiser": self._trainer.optimizer.defaults.get("fused"),
            "cudnn.benchmark": setting.cudnn_benchmark,
            "denormals flushed": setting.flush_denormal,
            "tuned malloc": setting.environment,
        }
        return {"description": ", ".join(name for name, used in features.items() if used)}

    def _make_trainer(self, workload: Json, weights: str, layout: torch.memory_format) -> Trainer:
        model = Model(workload).to(self._device, self._dtype)
        model.load_weights(load_file(weights))
        model.to(memory_format=layout)
        return Trainer(model, workload, self._setting, self._precision)

    def _step(self, request: Json) -> Json:
        save_file(self._trainer.exact_steps(self._batches[0], request["steps"]), request["out"])
        return {}

    def _time(self, request: Json) -> Json:
        reply: Json = {}
        # Not in `load`, where the check's models would be compiled for nothing.
        if not self._loop and self._setting.graphs:
            self._loop, reply["variant"] = fastest(GPU_VARIANTS, self._new_trainer, self._batches)
        self._loop = self._loop or eager(self._trainer, self._batches)
        window = self._loop.time(request["steps"])
        return {**reply, **window._asdict(), "loss": window.loss if math.isfinite(window.loss) else None}
