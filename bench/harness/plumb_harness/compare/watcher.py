"""Cleaning up after a harness that is killed outright, and so cannot do it itself."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def if_we_are_killed(*command: str) -> Iterator[None]:
    """A shell waits for the end of a pipe that only we hold, and then runs the command."""
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; "$@"', "plumb-watcher", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()
