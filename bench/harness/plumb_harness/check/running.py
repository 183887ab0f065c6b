"""Runs checks as child processes, within a deadline."""

import contextlib
import dataclasses
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence

from ..errors import UsageError
from .outcomes import Check, Outcome, Status, Verdict

# Of each end of a longer log.
LOG_CHARACTERS = 50_000
GRACE_SECONDS = 2


def _end(process: subprocess.Popen[bytes]) -> None:
    """Asks first, which lets `plumb compare` end its runners. A process stuck in a driver is left behind."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)


def _shortened(log: str) -> str:
    if len(log) <= 2 * LOG_CHARACTERS:
        return log
    return f"{log[:LOG_CHARACTERS]}\n[the middle is left out]\n{log[-LOG_CHARACTERS:]}"


class _Child:
    """A check under way, in a process group of its own that `cleanup` ends."""

    def __init__(self, check: Check, environment: Mapping[str, str], cleanup: contextlib.ExitStack) -> None:
        self._check = check
        self._log = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process: subprocess.Popen[bytes] | None = None
        with tempfile.TemporaryFile("w+") as given:
            given.write(check.input)
            given.seek(0)
            try:
                self._process = subprocess.Popen(
                    check.command,
                    stdin=given,
                    stdout=self._log,
                    stderr=self._log,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                self._refusal = str(error)
            else:
                cleanup.callback(_end, self._process)

    def outcome(self, started: float, seconds: float) -> Outcome:
        command = shlex.join(map(str, self._check.command))
        if not self._process:
            return Outcome(self._check.name, Status.FAILED, self._refusal, command)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(started + seconds - time.monotonic(), 0))
        exit_status = self._process.returncode
        log = os.pread(self._log.fileno(), os.fstat(self._log.fileno()).st_size, 0).decode(errors="replace")
        if exit_status is None:
            return Outcome(
                self._check.name, Status.TIMED_OUT, f"ended after {seconds:.0f} s", command, _shortened(log)
            )
        return Outcome(self._check.name, *self._judge(exit_status, log), command, _shortened(log))

    def _judge(self, exit_status: int, log: str) -> Verdict:
        try:
            return self._check.judge(exit_status, log)
        except (OSError, ValueError, LookupError, TypeError, UsageError) as error:
            return Status.FAILED, f"its results cannot be read: {error!r}"


def run_checks(
    checks: Sequence[Check], at_once: int, deadline: float, environment: Mapping[str, str]
) -> Iterator[Outcome]:
    waves = [checks[first : first + at_once] for first in range(0, len(checks), at_once)]
    for done, wave in enumerate(waves):
        started = time.monotonic()
        # Up to twice an even share: some checks take longer than others, but one that hangs must leave time.
        seconds = (deadline - started) * 2 / (len(waves) - done + 1)
        if seconds <= 0:
            yield from (
                Outcome(check.name, Status.TIMED_OUT, "no time was left to start it") for check in wave
            )
            continue
        with contextlib.ExitStack() as cleanup:
            children = [_Child(check, environment, cleanup) for check in wave]
            outcomes = [child.outcome(started, seconds) for child in children]
        yield from outcomes


def run_as_time_allows(
    checks: Sequence[Check], deadline: float, environment: Mapping[str, str]
) -> Iterator[Outcome]:
    """Each may take all the time that is left."""
    for check in checks:
        (outcome,) = run_checks([check], 1, deadline, environment)
        if outcome.status is Status.TIMED_OUT:
            summary = f"{outcome.summary}; give it more with --only and --seconds"
            outcome = dataclasses.replace(outcome, status=Status.SKIPPED, summary=summary)
        yield outcome
