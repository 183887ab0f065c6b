"""A runner's process: starting it on given cores, exchanging lines with it, and ending it."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..errors import StackError, UnavailableError
from .machine import ProcessGroup
from .watcher import if_we_are_killed

LOG_BYTES = 20_000
MOST_REPLY_BYTES = 1 << 20
# A process closes its files before it has given back its memory.
MOST_EXIT_SECONDS = 10


@contextlib.contextmanager
def _confined_to(cores: Collection[int]) -> Iterator[None]:
    """A child inherits this thread's cores, and so has them before its libraries count them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class Process:
    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], cores: Collection[int], timeout: float
    ) -> None:
        self.cores, self.timeout = cores, timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        try:
            with _confined_to(cores):
                # A process group of its own, so that kill() also ends whatever the runner has started.
                self._process = subprocess.Popen(
                    command,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log,
                    env={**os.environ, **environment},
                    start_new_session=True,
                )
        except OSError as error:
            self._log.close()
            raise UnavailableError(f"{command[0]} cannot be run: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.group = ProcessGroup(self._process.pid)
        self._paused = False
        # While held back: since when. And the seconds that it has been held back before.
        self._held_since: float | None = None
        self._held_seconds = 0.0
        self._holding = threading.Lock()
        self._cleanup = contextlib.ExitStack()
        for file in (self._requests, self._replies, self._log):
            self._cleanup.enter_context(file)
        self._cleanup.enter_context(if_we_are_killed("kill", "-s", "KILL", "--", f"-{self._process.pid}"))

    def pause(self) -> None:
        """Until the next request."""
        self._signal(signal.SIGSTOP)
        self._paused = True

    @contextlib.contextmanager
    def held_back(self) -> Iterator[None]:
        """Stops it, even in a request that another thread waits for. The time does not count against it."""
        with self._holding:
            self._held_since = time.monotonic()
            self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            with self._holding:
                self._held_seconds += time.monotonic() - self._held_since
                self._held_since = None
                if not self._paused:
                    self._signal(signal.SIGCONT)

    def _own_clock(self) -> float:
        with self._holding:
            return (self._held_since or time.monotonic()) - self._held_seconds

    def kill(self) -> None:
        """Unlike close(), safe while another thread is in exchange()."""
        self._signal(signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._cleanup.close()

    def _signal(self, number: int) -> None:
        # Once the process is closed, its number may be another's.
        if not self._log.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_status(self) -> int | None:
        return self._process.returncode

    def exchange(self, request: str, op: str, patience: float = 0) -> str:
        """`patience` is in seconds, beyond the timeout, for a request that is known to be long."""
        with self._holding:
            if self._paused and self._held_since is None:
                self._signal(signal.SIGCONT)
            self._paused = False
        # A runner that has died shows as the end of its output, with an exit status to report.
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(request.encode() + b"\n")
        return self.receive(op, patience)

    def receive(self, op: str, patience: float = 0) -> str:
        timeout = self.timeout + patience
        deadline = self._own_clock() + timeout
        line = b""
        while not line.endswith(b"\n") and len(line) < MOST_REPLY_BYTES:
            answering = select.select([self._replies], [], [], min(timeout, 1))[0]
            if answering and (received := self._replies.read(1 << 16)):
                line += received
            # A child of the runner can hold its output open after it has died.
            elif answering or self._process.poll() is not None:
                raise self.failure(f"{self._ending()} during `{op}`")
            elif self._own_clock() >= deadline:
                raise self.failure(f"did not answer `{op}` within {timeout:g} s (see --timeout)")
        return line.decode(errors="replace")

    def failure(self, what: str) -> StackError:
        # The runner shares the file's position, so that must not move.
        start = max(os.fstat(self._log.fileno()).st_size - LOG_BYTES, 0)
        log = os.pread(self._log.fileno(), LOG_BYTES, start)
        return StackError(f"the runner {what}", log.decode(errors="replace"))

    def _ending(self) -> str:
        try:
            status = self._process.wait(MOST_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its output"
        if status == -signal.SIGKILL:
            return "was ended by the signal that the system sends when memory runs out (SIGKILL)"
        return f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else f"exited ({status})"
