"""What Linux tells of this machine, and of a runner's processes."""

import contextlib
import os
import platform
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..protocol import Json

TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")


def hardware() -> Json:
    # Arm kernels give no model name.
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "processor": model[1] if model else platform.machine(),
        "logical_cores": os.cpu_count(),
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "system": platform.platform(),
    }


def _text(path: str | Path) -> str:
    """Empty for a process that has just ended, or a file that this kernel lacks."""
    with contextlib.suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


def _kib(text: str, key: str) -> int:
    found = re.search(rf"^{key}:\s*(\d+) kB", text, re.MULTILINE)
    return 1024 * int(found[1]) if found else 0


def choose_cores(count: int) -> frozenset[int]:
    """Of those we may use. A core's second hardware thread comes after every first."""

    def is_second_thread(core: int) -> bool:
        first = re.match(r"\d+", _text(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list"))
        return first is not None and int(first[0]) != core

    return frozenset(sorted(sorted(os.sched_getaffinity(0)), key=is_second_thread)[:count])


def busy_seconds(cores: Collection[int]) -> float:
    """The time that these cores have spent on anything, or lost to the hypervisor."""
    ticks = 0
    for core, columns in re.findall(r"^cpu(\d+) (.+)$", _text("/proc/stat"), re.MULTILINE):
        user, nice, system, _idle, _waiting, hard, soft, stolen = map(int, columns.split()[:8])
        ticks += user + nice + system + hard + soft + stolen if int(core) in cores else 0
    return ticks * TICK_SECONDS


class Usage(NamedTuple):
    cpu_seconds: float
    page_faults: int


def _stat(folder: Path) -> list[str]:
    """The fields of proc_pid_stat(5) from the third on. The name before them may hold spaces."""
    return _text(folder / "stat").rpartition(")")[2].split()


class ProcessGroup:
    """A runner with whatever it has started."""

    def __init__(self, leader: int) -> None:
        self._id = leader

    def _members(self) -> list[Path]:
        """Quick even among thousands of processes, since a runner's threads may be spinning meanwhile."""
        members = []
        for entry in os.scandir("/proc"):
            with contextlib.suppress(OSError):
                if entry.name.isdecimal() and os.getpgid(int(entry.name)) == self._id:
                    members.append(Path(entry.path))
        return members

    def usage(self) -> Usage:
        """Children that have ended count too."""
        members = [_stat(folder) for folder in self._members()]
        return Usage(
            TICK_SECONDS * sum(int(ticks) for fields in members for ticks in fields[11:15]),
            sum(int(faults) for fields in members for faults in fields[7:11]),
        )

    def peak_bytes(self) -> int:
        return sum(_kib(_text(folder / "status"), "VmHWM") for folder in self._members())

    def resident_bytes(self) -> int:
        return sum(_kib(_text(folder / "status"), "VmRSS") for folder in self._members())

    def is_running(self) -> bool:
        with contextlib.suppress(OSError):
            threads = (thread for folder in self._members() for thread in (folder / "task").iterdir())
            return any(_stat(thread)[:1] == ["R"] for thread in threads)
        return False
