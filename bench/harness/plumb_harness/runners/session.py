"""What a framework provides in order to be a stack. serve.py makes a runner of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ..errors import UnavailableError
from ..precisions import Precision
from ..protocol import Json
from ..tensors import Array, Tensors
from .layers import Layer

# The framework's own tensor, which the device may not have computed yet.
Pending = TypeVar("Pending")


@dataclass(frozen=True)
class Launch:
    """A runner's command line."""

    threads: int
    device: str
    precision: Precision


@dataclass(frozen=True)
class Job:
    """A `load` request, with its files read."""

    workload: Json
    weights: Tensors
    batches: Sequence[Tensors]
    options: Json
    # Empty if the request names none.
    described_layers: tuple[Layer, ...] = ()
    # FILE.py:NAME, for an imported workload whose model file the user has named.
    model_file: str | None = None

    @property
    def layers(self) -> tuple[Layer, ...]:
        if not self.described_layers:
            raise ValueError("this runner needs `layers`: a file with what `plumb describe --layers` prints")
        return self.described_layers


class KernelTimes(NamedTuple):
    """One layer's kernels in one phase, as means over some steps. The time between kernels is left out."""

    layer: str
    phase: str
    ms: float
    kernels: float


class Session(ABC, Generic[Pending]):
    """A model and its optimiser, with the batches on the device. Compile nothing until it is first called."""

    # How this stack runs the model, in a few words.
    description: str
    # The conventions of this model that the framework cannot express. See `load` in the protocol.
    departures: Mapping[str, str]

    @abstractmethod
    def train(self, steps: int) -> Pending:
        """Enqueues training steps, going round the batches. Returns the last loss."""

    @abstractmethod
    def exact_step(self) -> Tensors:
        """One step of the same code on the first batch. Returns `output`, `loss` and each `grad.NAME`."""

    @abstractmethod
    def update(self, gradients: Tensors) -> None:
        """One step of the optimiser alone, with clipping and schedule. The names are the weights'."""

    @abstractmethod
    def predict(self, rows: int) -> Pending:
        """Enqueues a forward pass in evaluation mode, on the first rows of the first batch."""

    @abstractmethod
    def weights(self) -> Tensors:
        """Parameters and running statistics."""

    @abstractmethod
    def wait(self, result: Pending) -> None:
        """Until the device has finished the result and all else that was enqueued, updates included."""

    @abstractmethod
    def read(self, result: Pending) -> Array:
        """In PyTorch's layout, and 32 bits or wider."""

    @abstractmethod
    def hold(self, train: Tensors, test: Sequence[Tensors]) -> None:
        """Puts the whole training part, and each batch of the test part, on the device."""

    @abstractmethod
    def begin(self, weights: Tensors, seed: int) -> None:
        """Starts a run with a fresh optimiser and schedule, and seeds dropout. Compiled code is kept."""

    @abstractmethod
    def train_on(self, batches: Sequence[Array]) -> float:
        """A step on each list of the training part's rows. Waits, and returns the samples' total loss."""

    @abstractmethod
    def test_outputs(self) -> Iterator[Pending]:
        """A pass in evaluation mode on each test batch. Each output is read before the next is taken."""

    def profile(self, steps: int) -> list[KernelTimes]:
        """Takes training steps as train() does, and waits. Raises UnavailableError if it has no profiler."""
        raise UnavailableError("this stack gives no profile by layer")

    def skipped_steps(self) -> int:
        """How many steps loss scaling has skipped so far."""
        return 0

    def peak_device_bytes(self) -> int | None:
        """None on the CPU, or if the framework does not tell."""
        return None


class Framework(ABC):
    """Its constructor takes the Launch. It and load() raise UnavailableError for what they cannot do."""

    threads: int
    versions: dict[str, str]

    @abstractmethod
    def load(self, job: Job) -> Session[Any]:
        """Builds the model."""
