"""Brings one environment up to what is asked of it. Whatever it already serves, it goes on serving."""

from collections.abc import Collection, Set
from dataclasses import dataclass
from pathlib import Path

from ..environments import MAIN, cache_folder
from ..errors import StackError
from .greeting import greet
from .programs import say
from .record import Record, read_record, write_record
from .requirements import requirements_of
from .staging import Staging
from .virtual_environment import VirtualEnvironment


@dataclass(frozen=True)
class Options:
    plumb: Path
    # New environments are made from this interpreter.
    base: Path
    device: str
    upgrade: bool


class Installer:
    def __init__(self, name: str, stacks: Collection[str], extras: Set[str], options: Options) -> None:
        self._name, self._stacks, self._extras, self._options = name, stacks, extras, options
        # It may be a link to another disk.
        self._staging = Staging((cache_folder() / name).resolve())
        self._current = VirtualEnvironment(self._staging.target)
        self._staged = VirtualEnvironment(self._staging.folder)

    def install(self) -> dict[str, str]:
        """Gives each stack's versions."""
        # Taking the lock writes, which an environment that is complete must not need.
        if self._staging.has_leftovers() or not self._is_complete():
            with self._staging.locked():
                if not self._is_complete():
                    self._replace()
        versions = read_record(self._current.folder).versions
        return {stack: versions[stack] for stack in self._stacks}

    def _requirements(self, stacks: Collection[str], devices: Collection[str]) -> set[str]:
        return requirements_of(self._name, stacks, devices).union(self._extras)

    def _is_complete(self) -> bool:
        record = read_record(self._current.folder)
        return (
            not self._options.upgrade
            and set(self._stacks) <= set(record.versions)
            and self._requirements(self._stacks, [self._options.device]) <= set(record.requirements)
            and set(record.packages) <= self._current.packages()
        )

    def _replace(self) -> None:
        earlier = read_record(self._current.folder)
        stacks = sorted({*earlier.versions, *self._stacks})
        devices = sorted({*earlier.devices, self._options.device})
        requirements = self._requirements(stacks, devices)
        names = " ".join(sorted(requirements))
        say(f"Installing into {self._current.folder}, which can take minutes: {names}")
        versions = self._extend(stacks, requirements) or self._make_anew(stacks, requirements)
        record = Record(versions, devices, sorted(requirements), sorted(self._staged.packages()))
        write_record(self._staged.folder, record)
        self._staging.replace_target()

    def _extend(self, stacks: Collection[str], requirements: Set[str]) -> dict[str, str] | None:
        """None if there is nothing sound to build on."""
        if not self._current.has_pip():
            return None
        self._staging.copy_target()
        self._staged.install(requirements, self._options.upgrade)
        try:
            return self._greet(stacks)
        except StackError:
            # pip trusts a package's metadata, even if its files are gone.
            say("A runner does not start there, so the environment is made anew")
            return None

    def _make_anew(self, stacks: Collection[str], requirements: Set[str]) -> dict[str, str]:
        self._staged.create(self._options.base)
        if self._name == MAIN:
            self._staged.borrow_torch(self._options.base, replaced=self._current.folder)
        self._staged.install(requirements, self._options.upgrade)
        return self._greet(stacks)

    def _greet(self, stacks: Collection[str]) -> dict[str, str]:
        return {stack: greet(stack, self._options.plumb, self._staged.python) for stack in stacks}
