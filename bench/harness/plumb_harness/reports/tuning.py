"""What a setting ran, what each of its changes gains, and the lines that make them in one's own script."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..results import Result, Tweak
from .tables import Table
from .text import printable, times

# A gain comes from a few windows.
NOISE = 1.05
CAPTION = (
    "A gain is the step's time without that one change, over its time with all. It comes from a few "
    f"alternating windows, so under about {NOISE - 1:.0%} it is noise. Gains need not multiply to the whole."
)


def variants(results: Sequence[Result]) -> list[tuple[str, str]]:
    """Of each result that had a choice of them."""
    return [
        (result.label, "; ".join(f"{use} ran “{choice.variant}”" for use, choice in result.choices.items()))
        for result in results
        if result.ok and (result.trial or result.inference_choices or result.changes)
    ]


def _gain(change: Tweak) -> str:
    if change.gain is None:
        return "not measured"
    return times(change.gain) + (" (noise)" if 1 / NOISE < change.gain < NOISE else "")


class Recipe(NamedTuple):
    """The changes of one variant."""

    title: str
    changes: Sequence[Tweak]

    @property
    def is_measured(self) -> bool:
        return any(change.gain is not None or change.failure for change in self.changes)

    @property
    def table(self) -> Table:
        """It has no rows unless the gains were to be measured."""
        ordered = sorted(self.changes, key=lambda change: -(change.gain or 0)) if self.is_measured else []
        return Table(["Change", "Gain"], [[change.name, _gain(change)] for change in ordered])

    @property
    def failures(self) -> list[tuple[str, str]]:
        return [(f"Without {change.name}", change.failure) for change in self.changes if change.failure]

    @property
    def scripts(self) -> dict[str, list[str]]:
        """Lines, by where to paste them. No name leaves its comment, and no value its quotes."""
        shell: list[str] = []
        python: list[str] = []
        for change in self.changes:
            comment = f"# {printable(change.name)}"
            exports = [f"export {shlex.quote(k)}={shlex.quote(v)}" for k, v in change.environment.items()]
            shell += [comment, *map(printable, exports)] if exports else []
            code = change.python.strip("\n").split("\n")
            python += [comment, *(printable(line.expandtabs(4)) for line in code)] if change.python else []
        found = {"In the shell, before Python starts": shell, "In your script": python}
        return {place: lines for place, lines in found.items() if lines}


def recipes(results: Sequence[Result]) -> Iterator[Recipe]:
    """Inference and latency have their own only where they ran with other changes."""
    for result in (result for result in results if result.ok):
        uses: dict[tuple[str, ...], list[str]] = {}
        for use, choice in result.choices.items():
            if choice.changes:
                uses.setdefault(tuple(change.name for change in choice.changes), []).append(use)
        for some in uses.values():
            yield Recipe(f"{result.label}, for {' and '.join(some)}", result.choices[some[0]].changes)
