"""What a comparison found, and results.json."""

import dataclasses
import datetime
import json
import os
import platform
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from .errors import StackError
from .protocol import Json

FORMAT_VERSION = 1


@dataclass
class Result:
    """One setting of one stack on one workload."""

    workload: str
    stack: str
    setting: str
    batch: int
    precision: str = "fp32"
    emulated: bool = False
    status: str = "ok"
    checked: bool = False
    reason: str = ""
    log: str = ""
    description: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    window_steps: int = 0
    skipped_steps: int = 0
    samples_ms: list[float] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def label(self) -> str:
        return f"{self.stack} ({self.setting})"

    @property
    def median_ms(self) -> float:
        return statistics.median(self.samples_ms)

    def record(self, error: StackError) -> None:
        self.status, self.reason, self.log = error.status, str(error), error.log

    def to_json(self) -> Json:
        entry = dataclasses.asdict(self)
        if self.ok:
            low, high = min(self.samples_ms), max(self.samples_ms)
            entry["step_ms"] = {"median": self.median_ms, "low": low, "high": high}
        return entry


def _hardware() -> Json:
    # Arm kernels give no model name.
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "processor": model[1] if model else platform.machine(),
        "logical_cores": os.cpu_count(),
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "system": platform.platform(),
    }


def now() -> str:
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")


@dataclass
class Comparison:
    """One whole run."""

    command: str
    threads: int
    device: str
    device_description: str
    precision: str
    started: str = field(default_factory=now)
    hardware: Json = field(default_factory=_hardware)
    results: list[Result] = field(default_factory=list)

    @property
    def versions(self) -> dict[str, str]:
        return {name: version for result in self.results for name, version in result.versions.items()}

    def by_workload(self) -> dict[str, list[Result]]:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.workload, []).append(result)
        return groups

    def write(self, path: Path) -> None:
        results = [result.to_json() for result in self.results]
        document = {"version": FORMAT_VERSION, "versions": self.versions, **vars(self), "results": results}
        path.write_text(json.dumps(document, indent=2) + "\n")
