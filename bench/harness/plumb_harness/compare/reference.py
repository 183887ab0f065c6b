"""PyTorch's results in float64, kept on disk from one comparison to the next."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from ..environments import cache_folder
from ..errors import UnavailableError
from ..files import write_atomically
from ..protocol import Json
from ..tensors import Array, Tensors
from ..variants import Variant
from .inputs import Model
from .launcher import Launcher
from .runner import Runner

MOST_CACHED_BYTES = 1 << 30
_PACKAGE = Path(__file__).resolve().parents[1]
# A change to any of these may change what the reference computes.
_SOURCES = ("runners/*.py", "runners/pytorch/*.py", "compare/gate.py", "compare/optimizer_check.py")


def _digest(label: str, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(label.encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _store(tensors: Tensors, path: Path) -> None:
    # The cache only saves time, so a full or read-only disk is no fault.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, save(tensors))
        room = MOST_CACHED_BYTES
        for file in sorted(path.parent.glob("*.safetensors"), key=lambda file: -file.stat().st_mtime):
            room -= file.stat().st_size
            if room < 0:
                file.unlink()


@np.errstate(over="ignore")
def _narrowed(values: Array) -> Array:
    """The gate reports a value that overflows."""
    return values.astype(np.float32)


class Reference:
    """Raises UnavailableError for what is not cached, if none of the commands has PyTorch."""

    def __init__(self, commands: Sequence[tuple[str, ...]], threads: int, timeout: float) -> None:
        self._commands = commands
        self._launcher = Launcher("cpu", "float64", threads, timeout)
        self._runner: Runner | None = None

    def close(self) -> None:
        self._launcher.close()

    def results(self, label: str, model: Model, request: Callable[[Runner], Tensors]) -> Tensors:
        """What the request, which the label names, gives on the freshly loaded model."""
        # Nothing tells what a model file depends on: the modules that it imports, or the files that it reads.
        if model.model_file:
            return self.fresh_results(model, request)
        sources = sorted(file for pattern in _SOURCES for file in _PACKAGE.glob(pattern))
        key = _digest(label, [model.workload, model.weights, *model.batches, *sources])
        path = cache_folder() / "references" / f"{key}.safetensors"
        with contextlib.suppress(OSError, SafetensorError):
            return load_file(path)
        tensors = self.fresh_results(model, request)
        _store(tensors, path)
        return tensors

    def fresh_results(
        self, model: Model, request: Callable[[Runner], Tensors], options: Json | None = None
    ) -> Tensors:
        self._runner = self._runner or self._start()
        self._runner.load(model, options or {})
        # Rounding the results, as opposed to the arithmetic, costs far less than any bound allows.
        return {name: _narrowed(values) for name, values in request(self._runner).items()}

    def _start(self) -> Runner:
        for command in self._commands:
            with contextlib.suppress(UnavailableError):
                return self._launcher.start(command, Variant("reference"))[0]
        raise UnavailableError("there is no PyTorch")
