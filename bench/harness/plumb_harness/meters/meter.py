"""Finds what can be metered for a device."""

import time

from ..arguments import is_plumbs_device
from .counter import MeterError
from .gpu import Gpu, pci_address
from .rapl import package_counters
from .recording import Energy, Recording, Sensors


def _sensors(device: str) -> Sensors:
    if not is_plumbs_device(device):
        return Sensors(reason=f"there is no energy meter for the device {device}")
    gpu = None
    try:
        if device == "cpu":
            return Sensors(package_counters())
        gpu = Gpu(pci_address(device))
        counter = gpu.counter()
    except MeterError as error:
        return Sensors(gpu=gpu, reason=str(error))
    try:
        return Sensors([counter], package_counters(), gpu)
    except MeterError as error:
        return Sensors([counter], gpu=gpu, reason=str(error))


class Meter:
    def __init__(self, sensors: Sensors) -> None:
        self._sensors = sensors
        # Empty if nothing is metered.
        self.parts = [counter.part for counter in sensors.counters]
        # Why nothing is metered, or why a GPU's CPU is not.
        self.reason = sensors.reason
        # In seconds. A shorter recording has no joules.
        self.shortest_window = sensors.shortest_window

    @classmethod
    def open(cls, device: str) -> "Meter":
        """Never fails: a meter that reads nothing has a reason, and still records traces."""
        return cls(_sensors(device))

    def record(self, pid: int | None = None) -> Recording:
        """The trace follows the process group that `pid` leads."""
        return Recording(self._sensors, pid)

    def idle(self, seconds: float) -> Energy:
        """Waits that long, or as long as the counters need. With no meter it does not wait."""
        with self.record() as recording:
            time.sleep(max(seconds, self.shortest_window) if self.parts else 0)
        return recording.energy

    def idle_watts(self, seconds: float) -> float | None:
        return self.idle(seconds).mean_watts
