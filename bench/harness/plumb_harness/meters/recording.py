"""The energy and the trace of one stretch of work."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..compare.machine import ProcessGroup
from .counter import Counter, Tally
from .gpu import Gpu
from .trace import Stretch, Stretches, Trace

SAMPLE_SECONDS = 0.25
# A sample spans this share of a counter's shortest window or more, or its steps would show in the trace.
WINDOW_SHARE = 0.1
# Of one core. Where samples cost more, as among thousands of processes, they come further apart.
MOST_LOAD = 0.005
# However much they cost, since no counter may wrap twice between them.
MOST_SAMPLE_SECONDS = 5


@dataclass(frozen=True)
class Energy:
    """All that the parts drew, idle power and other programs included."""

    joules: float | None
    seconds: float
    mean_watts: float | None
    # The joules of each part in the sum.
    parts: dict[str, float]
    # Why there are no joules, or why a part is left out of them.
    reason: str | None


@dataclass(frozen=True)
class Sensors:
    """What can be read for one device."""

    # Of what does the work. Without them there is no figure: a GPU's host alone would mislead.
    device: Sequence[Counter] = ()
    # A GPU's CPU packages.
    host: Sequence[Counter] = ()
    gpu: Gpu | None = None
    # Why counters are missing.
    reason: str | None = None

    @property
    def counters(self) -> list[Counter]:
        return [*self.device, *self.host]

    @property
    def shortest_window(self) -> float:
        return max((counter.shortest_window for counter in self.counters), default=0)


def _first_fault(tallies: Sequence[Tally]) -> str | None:
    return next((tally.fault for tally in tallies if tally.fault), None)


class Recording:
    """A context. `energy` and `trace` are whole once it has ended, however it ends."""

    def __init__(self, sensors: Sensors, pid: int | None) -> None:
        self._sensors = sensors
        self._group = None if pid is None else ProcessGroup(pid)
        self._interval = max(SAMPLE_SECONDS, WINDOW_SHARE * sensors.shortest_window)
        self._stretches = Stretches(shortest=self._interval / 2)
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling, daemon=True)

    def __enter__(self) -> "Recording":
        self._cpu_seconds = self._group.usage().cpu_seconds if self._group else 0.0
        self._began = self._sampled_at = self._read_at = time.monotonic()
        self._tallies = [Tally(counter, self._began) for counter in self._sensors.counters]
        self._sampled_joules = [0.0] * len(self._tallies)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        self._sample()

    @property
    def energy(self) -> Energy:
        """Until now, or until the end."""
        with self._lock:
            if not self._ended.is_set():
                self._read_counters()
            return self._energy()

    def joules_so_far(self) -> float | None:
        return self.energy.joules

    @property
    def trace(self) -> Trace:
        with self._lock:
            return self._stretches.trace(sound_counters=list(range(len(self._energy().parts))))

    def _read_counters(self) -> None:
        self._read_at = time.monotonic()
        for tally in self._tallies:
            tally.update(self._read_at)

    def _energy(self) -> Energy:
        sensors, seconds = self._sensors, self._read_at - self._began
        device, host = self._tallies[: len(sensors.device)], self._tallies[len(sensors.device) :]
        if not device:
            return Energy(None, seconds, None, {}, sensors.reason)
        if seconds < (shortest := sensors.shortest_window):
            reason = f"{seconds:.3g} s is too short a window for the counter, which needs {shortest:g} s"
            return Energy(None, seconds, None, {}, reason)
        if fault := _first_fault(device):
            return Energy(None, seconds, None, {}, fault)
        fault = _first_fault(host)
        parts = {tally.counter.part: tally.joules for tally in (device if fault else self._tallies)}
        joules = sum(parts.values())
        return Energy(joules, seconds, joules / seconds, parts, fault or sensors.reason)

    def _keep_sampling(self) -> None:
        interval = self._interval
        while not self._ended.wait(interval):
            before = time.thread_time()
            self._sample()
            interval = min(
                max(self._interval, (time.thread_time() - before) / MOST_LOAD), MOST_SAMPLE_SECONDS
            )

    def _sample(self) -> None:
        with self._lock:
            self._read_counters()
            seconds, self._sampled_at = self._read_at - self._sampled_at, self._read_at
            joules = [tally.joules for tally in self._tallies]
            gained = tuple(now - then for now, then in zip(joules, self._sampled_joules, strict=True))
            self._sampled_joules = joules
            gpu = self._sensors.gpu
            on_gpu = (gpu.utilisation(), gpu.memory_bytes()) if gpu else (None, None)
            self._stretches.add(Stretch(seconds, *self._of_processes(seconds), *on_gpu, gained))

    def _of_processes(self, seconds: float) -> tuple[float | None, int | None]:
        if not self._group:
            return None, None
        before, self._cpu_seconds = self._cpu_seconds, self._group.usage().cpu_seconds
        # A process that ends with no parent in the group takes its time with it.
        return 100 * max(self._cpu_seconds - before, 0) / seconds, self._group.resident_bytes()
