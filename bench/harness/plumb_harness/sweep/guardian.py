"""A process that puts a GPU's settings back when the sweep ends, however it ends.

`python -m plumb_harness.sweep.guardian ADDRESS CAPS` waits for the end of a pipe that only the sweep holds.
"""

import contextlib
import fcntl
import json
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence

from ..environments import cache_folder
from ..errors import StackError, UsageError
from ..meters.counter import MeterError
from ..meters.gpu import Gpu, pci_address
from .controls import Caps, Controls, checked_controls, remedy

_READY = "ready"


@contextlib.contextmanager
def _alone_on(address: str) -> Iterator[int]:
    """A second sweep would take our cap for the GPU's own limit, and put that back. Gives the lock's file."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with (cache_folder() / f"sweep-{address}.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another sweep is setting caps on the GPU at {address}") from None
        yield lock.fileno()


def _not_restored(address: str, found: Caps, error: MeterError) -> str:
    return f"the GPU's settings were not put back ({error}); run: {remedy(address, found)}"


@contextlib.contextmanager
def _guarding(controls: Controls, lock: int) -> Iterator[None]:
    address, found = controls.gpu.address, controls.found
    guardian = subprocess.Popen(
        [sys.executable, "-m", __name__, address, json.dumps(found)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        pass_fds=[lock],
        # What is sent to our process group, or by our terminal, does not reach it.
        start_new_session=True,
    )
    try:
        assert guardian.stdout
        if guardian.stdout.readline().strip() != _READY:
            raise StackError("the process that would put the GPU's settings back did not start")
        print(f"If both this and its guardian are killed, run: {remedy(address, found)}", file=sys.stderr)
        yield
    finally:
        guardian.communicate()
        # It may have been killed itself.
        if guardian.returncode != 0:
            try:
                controls.restore()
            except MeterError as error:
                raise StackError(_not_restored(address, found, error)) from None


@contextlib.contextmanager
def guarded_controls(device: str, power_caps: Sequence[int], clock_caps: Sequence[int]) -> Iterator[Controls]:
    """Nothing can be capped before the guardian is ready."""
    if device == "cpu":
        raise UsageError("--power-cap and --clock-cap are for a GPU, and the device is the CPU")
    with contextlib.ExitStack() as held:
        try:
            gpu = Gpu(pci_address(device))
            lock = held.enter_context(_alone_on(gpu.address))
            controls = checked_controls(gpu, power_caps, clock_caps)
            # What could not be put back is never changed.
            controls.restore()
        except MeterError as error:
            raise UsageError(f"{error}; caps need root, and a GPU that has them") from None
        held.enter_context(_guarding(controls, lock))
        yield controls


def _guard(address: str, found: Caps) -> int:
    # A scheduler signals every process of a job. The sweep then ends, and that ends this.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    try:
        controls = Controls(Gpu(address), found)
        print(_READY, flush=True)
        sys.stdin.read()
        controls.restore()
    except MeterError as error:
        print(f"plumb sweep's guardian: {_not_restored(address, found, error)}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_guard(sys.argv[1], Caps(*json.loads(sys.argv[2]))))
