"""An environment is changed in a copy, which takes its place only once it is known to work."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .programs import say


def _link_or_copy(source: str, destination: str) -> None:
    # pip replaces files and never writes into them, so the copy can share the original's.
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


class Staging:
    def __init__(self, target: Path) -> None:
        self.target = target
        self.folder, self._old, self._lock = (
            target.with_name(f".{target.name}.{suffix}") for suffix in ("new", "old", "lock")
        )

    def has_leftovers(self) -> bool:
        return self.folder.exists() or self._old.exists()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Waits for any other install of the target, and clears up after this one and any that was killed."""
        self.target.parent.mkdir(parents=True, exist_ok=True)
        with self._lock.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"Waiting for another install into {self.target}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            os.set_inheritable(lock.fileno(), True)
            self._clear_up()
            try:
                yield
            finally:
                self._clear_up()

    def copy_target(self) -> None:
        shutil.copytree(self.target, self.folder, symlinks=True, copy_function=_link_or_copy)

    def replace_target(self) -> None:
        self._point_scripts_at_target()
        if self.target.exists():
            self.target.rename(self._old)
        self.folder.rename(self.target)

    def _point_scripts_at_target(self) -> None:
        """venv and pip write the environment's path into them."""
        for script in (self.folder / "bin").iterdir():
            if script.is_symlink() or not script.is_file():
                continue
            content = script.read_bytes()
            # One that names this folder was made here, and so is not shared with the original.
            if bytes(self.folder) in content:
                script.write_bytes(content.replace(bytes(self.folder), bytes(self.target)))

    def _clear_up(self) -> None:
        if self._old.exists() and not self.target.exists():
            self._old.rename(self.target)
        for leftover in (self.folder, self._old):
            shutil.rmtree(leftover, ignore_errors=True)
