"""A GPU's power limit and clock lock. This is the only code that changes a device's settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pynvml

from ..errors import UsageError
from ..meters.counter import MeterError
from ..meters.gpu import Gpu, nvml_errors


class Caps(NamedTuple):
    """None for one that is not swept."""

    watts: float | None = None
    megahertz: int | None = None


@dataclass(frozen=True)
class Controls:
    gpu: Gpu
    # The power limit that it had, and its highest clock. What is None here is never touched.
    found: Caps
    lowest_megahertz: int = 0

    def apply(self, caps: Caps) -> None:
        self._limit_power(caps.watts)
        self._limit_clock(caps.megahertz)

    def restore(self) -> None:
        try:
            self._limit_power(self.found.watts)
        finally:
            self._limit_clock(self.found.megahertz)

    def _limit_power(self, watts: float | None) -> None:
        if watts is None:
            return
        with nvml_errors(f"set the power limit of {self.gpu.name} to {watts:g} W"):
            pynvml.nvmlDeviceSetPowerManagementLimit(self.gpu.handle, round(1000 * watts))

    def _limit_clock(self, megahertz: int | None) -> None:
        if megahertz is None:
            return
        with nvml_errors(f"set the clock of {self.gpu.name}"):
            if megahertz == self.found.megahertz:
                pynvml.nvmlDeviceResetGpuLockedClocks(self.gpu.handle)
            else:
                pynvml.nvmlDeviceSetGpuLockedClocks(self.gpu.handle, self.lowest_megahertz, megahertz)


def remedy(address: str, found: Caps) -> str:
    """The commands that do what `restore` does."""
    options = [f"--power-limit={found.watts:g}"] if found.watts else []
    options += ["--reset-gpu-clocks"] if found.megahertz else []
    return "; ".join(f"nvidia-smi --id={address} {option}" for option in options)


def _present_watts(gpu: Gpu, caps: Sequence[int]) -> float:
    with nvml_errors(f"read the power limits of {gpu.name}"):
        lowest = pynvml.nvmlDeviceGetPowerManagementLimitConstraints(gpu.handle)[0] / 1000
        present = int(pynvml.nvmlDeviceGetPowerManagementLimit(gpu.handle)) / 1000
    for watts in caps:
        # Whoever lowered the limit may have had a power supply in mind, so a cap never raises it.
        if not lowest <= watts <= present:
            raise UsageError(
                f"--power-cap {watts}: {gpu.name} takes from {lowest:g} W to its present limit, {present:g} W"
            )
    return present


def _supported_megahertz(gpu: Gpu, caps: Sequence[int]) -> list[int]:
    with nvml_errors(f"list the clocks of {gpu.name}"):
        memory = max(pynvml.nvmlDeviceGetSupportedMemoryClocks(gpu.handle), default=0)
        supported = sorted(pynvml.nvmlDeviceGetSupportedGraphicsClocks(gpu.handle, memory))
    if not supported:
        raise MeterError(f"NVML lists no clocks for {gpu.name}")
    for megahertz in caps:
        # The driver would take a nearby one, and the report would name a clock that was never set.
        if megahertz not in supported:
            nearest = min((abs(clock - megahertz), clock) for clock in supported)[1]
            raise UsageError(
                f"--clock-cap {megahertz}: {gpu.name} has clocks from {supported[0]} to {supported[-1]} MHz, "
                f"of which the nearest is {nearest}"
            )
    return supported


def checked_controls(gpu: Gpu, power_caps: Sequence[int], clock_caps: Sequence[int]) -> Controls:
    """Holds every cap against the GPU's limits. It changes nothing."""
    if gpu.is_partitioned:
        raise UsageError(f"{gpu.name} is in MIG mode, where a cap would slow the other instances too")
    watts = _present_watts(gpu, power_caps) if power_caps else None
    if not clock_caps:
        return Controls(gpu, Caps(watts))
    supported = _supported_megahertz(gpu, clock_caps)
    return Controls(gpu, Caps(watts, supported[-1]), supported[0])
