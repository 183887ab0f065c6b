"""What a runner used over time, in a bounded number of points."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

MOST_POINTS = 200


@dataclass(frozen=True)
class Trace:
    """Each value is for the stretch that ends at its time. What could not be read throughout is None."""

    # Seconds since the recording began.
    times: list[float]
    # Of the runner and all that it has started. 100 is one core, and memory is resident, at its highest.
    cpu_percent: list[float] | None
    memory_bytes: list[int] | None
    # Of the whole card.
    gpu_percent: list[float] | None
    gpu_memory_bytes: list[int] | None
    # Of the metered parts.
    watts: list[float] | None


class Stretch(NamedTuple):
    seconds: float
    cpu_percent: float | None
    memory_bytes: int | None
    gpu_percent: float | None
    gpu_memory_bytes: int | None
    # For each counter.
    joules: tuple[float, ...]

    def then(self, later: "Stretch") -> "Stretch":
        """Both as one, so that thinning a trace loses neither a total nor a peak of memory."""
        seconds = self.seconds + later.seconds

        def mean(first: float | None, second: float | None) -> float | None:
            if first is None or second is None:
                return None
            return (first * self.seconds + second * later.seconds) / seconds

        def peak(first: int | None, second: int | None) -> int | None:
            return None if first is None or second is None else max(first, second)

        return Stretch(
            seconds,
            mean(self.cpu_percent, later.cpu_percent),
            peak(self.memory_bytes, later.memory_bytes),
            mean(self.gpu_percent, later.gpu_percent),
            peak(self.gpu_memory_bytes, later.gpu_memory_bytes),
            tuple(map(sum, zip(self.joules, later.joules, strict=True))),
        )


def _rounded(values: Iterable[float | None]) -> list[float] | None:
    listed = list(values)
    return None if None in listed else [round(value, 1) for value in listed if value is not None]


def _whole(values: Iterable[int | None]) -> list[int] | None:
    listed = list(values)
    return None if None in listed else [value for value in listed if value is not None]


class Stretches:
    """When there are too many, neighbours are joined, and later ones grow as long."""

    def __init__(self, shortest: float) -> None:
        self._shortest = self._wanted = shortest
        self._stretches: list[Stretch] = []

    def add(self, stretch: Stretch) -> None:
        kept = self._stretches
        # Clocks and counters move in steps, which would make a spike of a very short stretch.
        if kept and (kept[-1].seconds < self._wanted or stretch.seconds < self._shortest):
            kept[-1] = kept[-1].then(stretch)
            return
        if len(kept) == MOST_POINTS:
            kept[:] = [first.then(second) for first, second in zip(kept[::2], kept[1::2], strict=True)]
            self._wanted = sum(joined.seconds for joined in kept) / len(kept) - self._shortest
        kept.append(stretch)

    def trace(self, sound_counters: list[int]) -> Trace:
        kept, times, end = self._stretches, [], 0.0
        for stretch in kept:
            end += stretch.seconds
            times.append(round(end, 3))
        watts = (sum(one.joules[counter] for counter in sound_counters) / one.seconds for one in kept)
        return Trace(
            times,
            _rounded(one.cpu_percent for one in kept),
            _whole(one.memory_bytes for one in kept),
            _rounded(one.gpu_percent for one in kept),
            _whole(one.gpu_memory_bytes for one in kept),
            _rounded(watts) if sound_counters else None,
        )
