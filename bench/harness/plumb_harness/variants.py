"""The ways to run a stack. The harness reads each runner's list of them without importing its framework."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .protocol import Json


@dataclass(frozen=True)
class Variant:
    name: str
    # For the runner's `load`.
    options: Json = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    # Such a one takes no part in the trial. It runs if those before it fail on a user's module.
    is_fallback: bool = False


SETTINGS = ("default", "tuned")
# For each setting, the variants that a trial picks from, the likely fastest first.
Settings = dict[str, list[Variant]]

TUNED_MALLOC = {
    # Otherwise glibc returns each step's memory to the system, and the next step faults it back in.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "17179869184",
    "MALLOC_ARENA_MAX": "1",
    # Transparent huge pages, which Plumb's arena asks for too.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
