"""The energy of the CPU packages, from RAPL through Linux's powercap files."""

import re
from functools import partial
from pathlib import Path

from .counter import Counter, MeterError

POWERCAP = Path("/sys/class/powercap")
# The counter moves every millisecond.
SHORTEST_WINDOW = 0.2


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except PermissionError:
        raise MeterError(f"there is no permission to read {file}; Linux keeps RAPL for root") from None
    except OSError as error:
        raise MeterError(f"{file} cannot be read: {error.strerror}") from None


def _joules(file: Path) -> float:
    if not (microjoules := _text(file)).isdecimal():
        raise MeterError(f"{file} holds no number")
    return int(microjoules) / 1e6


def package_counters() -> list[Counter]:
    """One for every package, or none: some of them would pass for all."""
    counters = []
    # AMD's have this name too. intel-rapl:0:0 is a part of a package, and intel-rapl-mmio:0 repeats one.
    for zone in sorted(POWERCAP.glob("intel-rapl:*")):
        # psys is the whole board, packages included.
        if re.fullmatch(r"intel-rapl:\w+", zone.name) and (name := _text(zone / "name")).startswith(
            "package"
        ):
            read = partial(_joules, zone / "energy_uj")
            read()
            counters.append(
                Counter(f"CPU {name}", read, SHORTEST_WINDOW, _joules(zone / "max_energy_range_uj"))
            )
    if not counters:
        raise MeterError(f"{POWERCAP} has no RAPL counter for the CPU, as in most virtual machines")
    return counters
