"""The ways to run a stack. The harness reads each runner's list of them without importing its framework."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from .protocol import Json


@dataclass(frozen=True)
class Variant:
    name: str
    # For the runner's `load`.
    options: Json = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    # Such a one takes no part in the trial. It runs if those before it fail on a user's module.
    is_fallback: bool = False
    # Such a one is tried only for inference and latency, and is never asked to train.
    is_for_inference: bool = False


@dataclass(frozen=True)
class Change:
    """One thing that tuning does. A variant makes it if it has all these options and variables."""

    name: str
    # Python that does the same in a user's own script. The variables need none.
    python: str = ""
    options: Json = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)

    def is_in(self, variant: Variant) -> bool:
        return (
            self.options.items() <= variant.options.items()
            and self.environment.items() <= variant.environment.items()
        )

    def taken_from(self, variant: Variant) -> Variant:
        return replace(
            variant,
            name=f"{variant.name}, without {self.name}",
            options={key: value for key, value in variant.options.items() if key not in self.options},
            environment={k: value for k, value in variant.environment.items() if k not in self.environment},
        )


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
MALLOC = Change("tuned malloc", environment=TUNED_MALLOC)
