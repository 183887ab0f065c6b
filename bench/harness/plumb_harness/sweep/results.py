"""What a sweep found, and sweep.json."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import estimates
from ..estimates import Estimate, Samples, estimate, ratio
from ..meters import Energy
from ..protocol import Json
from ..results import now
from .controls import Caps

FORMAT_VERSION = 1
# What is aimed at, and the key of its figure in the file. Each is for one sample, and less is better.
AIMS = {"time": "seconds", "energy": "joules", "energy_delay": "joule_seconds"}


class Setting(NamedTuple):
    precision: str
    threads: int
    batch: int
    clock_cap_mhz: int | None
    power_cap_watts: float | None

    @property
    def caps(self) -> Caps:
        return Caps(self.power_cap_watts, self.clock_cap_mhz)


@dataclass(frozen=True)
class Window:
    round: int
    samples: int
    # By the runner's clock.
    seconds: float
    energy: Energy
    # Whether other work took the runner's cores, in every attempt.
    busy: bool


@dataclass
class Outcome:
    setting: Setting
    status: str = "ok"
    reason: str = ""
    log: str = ""
    variant: str = ""
    emulated: bool = False
    windows: list[Window] = field(default_factory=list)


class Best(NamedTuple):
    outcome: Outcome
    ties: list[Outcome]


@dataclass
class Sweep:
    workload: str
    stack: str
    device: str
    device_description: str
    hardware: Json
    rounds: int
    window_seconds: float
    # The GPU's own settings, where they are swept.
    found: Caps
    meter_parts: list[str]
    meter_reason: str | None
    outcomes: list[Outcome]
    idle: Energy | None = None
    versions: dict[str, str] = field(default_factory=dict)
    started: str = field(default_factory=now)
    finished: bool = False

    def _energies(self) -> list[Energy]:
        return [window.energy for outcome in self.outcomes for window in outcome.windows]

    @property
    def parts(self) -> list[str]:
        """Those that every figure has, so that all are sums of the same things."""
        read = [energy for energy in self._energies() if energy.parts]
        return [part for part in self.meter_parts if read and all(part in energy.parts for energy in read)]

    @property
    def energy_reason(self) -> str | None:
        """Why some energy is missing, or leaves a part out."""
        reasons = dict.fromkeys([self.meter_reason, *(energy.reason for energy in self._energies())])
        return "; ".join(filter(None, reasons)) or None

    def _joules(self, energy: Energy) -> float:
        return sum(energy.parts[part] for part in self.parts)

    @property
    def idle_watts(self) -> float | None:
        if not (self.idle and self.parts and set(self.parts) <= set(self.idle.parts)):
            return None
        return self._joules(self.idle) / self.idle.seconds

    def watts(self, outcome: Outcome) -> float | None:
        if not self._samples(outcome, "energy"):
            return None
        energies = [window.energy for window in outcome.windows]
        return sum(map(self._joules, energies)) / sum(energy.seconds for energy in energies)

    def _samples(self, outcome: Outcome, aim: str) -> Samples:
        """Each window had a process of its own. With a window missing, the rounds would not be even."""
        windows = outcome.windows if outcome.status == "ok" else []
        seconds = [window.seconds / window.samples for window in windows]
        if aim == "time":
            return [[value] for value in seconds]
        if not all(window.energy.parts for window in windows):
            return []
        joules = [self._joules(window.energy) / window.samples for window in windows]
        return [[j if aim == "energy" else j * s] for j, s in zip(joules, seconds, strict=True)]

    def figure(self, outcome: Outcome, aim: str) -> Estimate | None:
        return estimate(samples) if (samples := self._samples(outcome, aim)) else None

    @property
    def lacks_rounds(self) -> bool:
        """Whether a setting has one window, and so no interval."""
        return any(one.status == "ok" and not one.emulated and len(one.windows) == 1 for one in self.outcomes)

    def best(self, aim: str) -> Best | None:
        """An emulated precision shows nothing of what the real one would cost."""
        figures = [(self.figure(outcome, aim), outcome) for outcome in self.outcomes if not outcome.emulated]
        ranked = sorted(((figure.median, one) for figure, one in figures if figure), key=lambda pair: pair[0])
        if not ranked or self.lacks_rounds:
            return None
        first, *rest = (outcome for _, outcome in ranked)
        least = self._samples(first, aim)
        behind = ((other, ratio(self._samples(other, aim), least)) for other in rest)
        return Best(first, [other for other, by in behind if estimates.outcome(by) == "tie"])

    def _entry(self, outcome: Outcome) -> Json:
        fields = dataclasses.asdict(outcome)
        figures = {key: self.figure(outcome, aim) for aim, key in AIMS.items()}
        return {
            **fields.pop("setting")._asdict(),
            "per_sample": {key: figure and figure._asdict() for key, figure in figures.items()},
            "mean_watts": self.watts(outcome),
            **fields,
        }

    def as_json(self) -> str:
        facts = ["workload", "stack", "device", "device_description", "hardware", "versions"]
        facts += ["started", "finished", "rounds", "window_seconds"]
        bests = {aim: self.best(aim) for aim in AIMS}
        document = {
            "version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in facts},
            "uncapped": {"power_cap_watts": self.found.watts, "clock_cap_mhz": self.found.megahertz},
            "meter": {
                "found": self.meter_parts,
                "parts": self.parts,
                "reason": self.energy_reason,
                "idle_watts": self.idle_watts,
            },
            "best": {
                aim: best
                and {**best.outcome.setting._asdict(), "ties": [tie.setting._asdict() for tie in best.ties]}
                for aim, best in bests.items()
            },
            "results": [self._entry(outcome) for outcome in self.outcomes],
        }
        return json.dumps(document, indent=1) + "\n"
