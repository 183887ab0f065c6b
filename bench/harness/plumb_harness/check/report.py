"""The report of `check-gpu`, as text to read and as JSON."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path

from ..results import now
from .outcomes import Outcome, PartOutcome

FORMAT_VERSION = 1


def line(check: Outcome) -> str:
    return f"  {check.status.value:<10} {check.name}: {check.summary}"


@dataclass
class Report:
    commit: str
    device: str
    # The parts that were asked for and have not finished.
    pending: list[str]
    started: str = field(default_factory=now)
    parts: list[PartOutcome] = field(default_factory=list)

    def overview(self) -> list[str]:
        finished = [f"{part.name:<10} {part.status.value:<10} {part.seconds:4.0f} s" for part in self.parts]
        return finished + [f"{name:<10} not finished" for name in self.pending]

    def write(self, folder: Path) -> None:
        lines = [f"check-gpu --device {self.device}, commit {self.commit}, started {self.started}", ""]
        lines += self.overview()
        for part in self.parts:
            lines += ["", part.name, *map(line, part.checks)]
        for part in self.parts:
            for check in (check for check in part.checks if check.command):
                lines += ["", f"==== {part.name}: {check.name}", f"$ {check.command}", check.log.rstrip()]
        (folder / "report.txt").write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")

        parts = [{"status": part.status, **dataclasses.asdict(part)} for part in self.parts]
        document = {"version": FORMAT_VERSION, **vars(self), "parts": parts}
        (folder / "report.json").write_text(json.dumps(document, indent=2) + "\n")
