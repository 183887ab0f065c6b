"""A check, and what can come of it."""

import enum
import re
import signal
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path


class Status(str, enum.Enum):
    """From the worst to the best."""

    FAILED = "failed"
    TIMED_OUT = "timed out"
    SKIPPED = "skipped"
    PASSED = "passed"


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=list(Status).index)


# A status, and a line that gives the reason or the figures.
Verdict = tuple[Status, str]


def by_exit_status(exit_status: int, log: str) -> Verdict:
    last_line = log.strip().rpartition("\n")[2]
    if exit_status == 0:
        # Plumb works round a kernel that fails its check, or a step that cannot be captured, and notes it.
        note = re.search(r"^note: (.*)", log, re.MULTILINE)
        return (Status.FAILED, note[1]) if note else (Status.PASSED, last_line)
    ending = signal.strsignal(-exit_status) if exit_status < 0 else f"exit status {exit_status}"
    return Status.FAILED, f"{last_line} ({ending})".strip()


@dataclass(frozen=True)
class Check:
    name: str
    command: Sequence[str | Path]
    judge: Callable[[int, str], Verdict] = by_exit_status
    input: str = ""


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    summary: str
    command: str = ""
    log: str = ""


def skipped(name: str, reason: str) -> Outcome:
    return Outcome(name, Status.SKIPPED, reason)


@dataclass(frozen=True)
class PartOutcome:
    name: str
    seconds: float
    checks: list[Outcome]

    @property
    def status(self) -> Status:
        return worst(check.status for check in self.checks)
