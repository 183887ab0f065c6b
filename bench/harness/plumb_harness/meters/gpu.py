"""An NVIDIA GPU as NVML shows it. Nothing here changes a setting."""

import contextlib
import ctypes
from collections.abc import Iterator

import pynvml

from .counter import Counter, MeterError

# The counter moves about every 0.1 s, so a window's ends are then out by 2% of it at most.
SHORTEST_WINDOW = 5.0


@contextlib.contextmanager
def nvml_errors(action: str) -> Iterator[None]:
    try:
        yield
    except pynvml.NVMLError as error:
        raise MeterError(f"NVML cannot {action}: {error}") from None


def pci_address(device: str) -> str:
    """Of `cuda` or `cuda:N`. NVML numbers GPUs its own way, so CUDA's driver is asked which one that is.

    The driver thus applies CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER and MIG itself. No context is made.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise MeterError("there is no NVIDIA driver (libcuda.so.1)") from None
    handle, address = ctypes.c_int(), ctypes.create_string_buffer(32)
    if status := (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(handle), int(device.partition(":")[2] or 0))
        or driver.cuDeviceGetPCIBusId(address, len(address), handle)
    ):
        raise MeterError(f"CUDA's driver does not find {device} (error {status})")
    return address.value.decode()


class Gpu:
    """A whole card, even where CUDA's device is a MIG instance of it."""

    def __init__(self, address: str) -> None:
        self.address = address
        with nvml_errors(f"open the GPU at {address}"):
            pynvml.nvmlInit()
            self.handle = pynvml.nvmlDeviceGetHandleByPciBusId(address)
            self.name = f"{pynvml.nvmlDeviceGetName(self.handle)} at {address}"
        self.is_partitioned = False
        # A card that has no MIG refuses the question.
        with contextlib.suppress(pynvml.NVMLError):
            self.is_partitioned = pynvml.nvmlDeviceGetMigMode(self.handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE

    def _joules(self) -> float:
        with nvml_errors(f"read the energy of {self.name}"):
            return int(pynvml.nvmlDeviceGetTotalEnergyConsumption(self.handle)) / 1000

    def counter(self) -> Counter:
        self._joules()
        sharing = " with all its MIG instances" if self.is_partitioned else ""
        return Counter(f"GPU {self.name}{sharing}", self._joules, SHORTEST_WINDOW)

    def utilisation(self) -> float | None:
        """The percentage of the last moments in which some kernel ran. MIG has none."""
        with contextlib.suppress(pynvml.NVMLError):
            return float(pynvml.nvmlDeviceGetUtilizationRates(self.handle).gpu)
        return None

    def memory_bytes(self) -> int | None:
        """In use on the card, by any process."""
        with contextlib.suppress(pynvml.NVMLError):
            return int(pynvml.nvmlDeviceGetMemoryInfo(self.handle).used)
        return None
