"""The short trial that picks the fastest of a setting's variants, for each kind of timing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import StackError
from ..variants import Variant
from . import timing
from .inputs import Model
from .launcher import Launcher
from .runner import Runner
from .slot import Slot
from .timing import Timed

WINDOWS = 3
# Once a variant is this much slower than the best so far, further windows will not save it.
HOPELESS = 2.0


@dataclass
class Times:
    """How the variants fared in one kind of timing, by their names."""

    milliseconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, StackError] = field(default_factory=dict)

    def winner(self, variants: Sequence[Variant]) -> Variant | None:
        timed = (variant for variant in variants if variant.name in self.milliseconds)
        return min(timed, key=lambda variant: self.milliseconds[variant.name], default=None)

    def listed(self, variants: Sequence[Variant]) -> dict[str, float | str]:
        found: dict[str, float | str] = {**self.milliseconds, **{k: str(e) for k, e in self.errors.items()}}
        return {variant.name: found[variant.name] for variant in variants if variant.name in found}


def _milliseconds(launcher: Launcher, runner: Runner, timed: Timed, seconds: float, to_beat: float) -> float:
    request = timed.request(runner)
    # Some stacks compile again in their second step.
    request(1)
    request(1)
    with launcher.alone(runner):
        steps = timing.steps_for(request, seconds)
        times: list[float] = []
        while len(times) < WINDOWS and min(times, default=0) < HOPELESS * to_beat:
            times.append(timing.take_sample(runner.process, request, steps, timed.reading)[0].milliseconds)
    # Noise only ever adds time.
    return min(times)


def run_trial(
    slot: Slot,
    variants: Sequence[Variant],
    model: Model,
    window_seconds: float,
    kinds: Mapping[str, Timed] = timing.STEP_ALONE,
) -> dict[str, Times]:
    """Raises the first variant's error if none can train. Other runners are paused while one is timed."""
    found = {kind: Times() for kind in kinds}
    # Each variant with each kind that it has still to be timed in.
    waiting: list[tuple[Variant, str]] = []

    def enter(variant: Variant) -> None:
        waiting.extend((variant, kind) for kind in kinds if kind != "step" or not variant.is_for_inference)

    def time_one_variant() -> None:
        """One that needs no new process, if there is such a one."""
        waiting.sort(key=lambda entry: not slot.suits(entry[0]))
        variant = waiting[0][0]
        runner = slot.runner_for(variant)
        runner.load(model, variant.options)
        while waiting and waiting[0][0] is variant:
            kind = waiting[0][1]
            times, seconds = found[kind].milliseconds, window_seconds / (2 if kind == "step" else 4)
            to_beat = min(times.values(), default=float("inf"))
            times[variant.name] = _milliseconds(slot.launcher, runner, kinds[kind], seconds, to_beat)
            waiting.pop(0)

    fallbacks = [variant for variant in variants if variant.is_fallback]
    for variant in variants:
        if not variant.is_fallback:
            enter(variant)
    while waiting or (fallbacks and not found["step"].milliseconds):
        if not waiting:
            enter(fallbacks.pop(0))
        try:
            time_one_variant()
        except StackError as error:
            slot.close()
            # What fails in one kind is not given the time to fail in the next.
            failed = waiting[0][0]
            for kind in (kind for variant, kind in waiting if variant is failed):
                found[kind].errors[failed.name] = error
            waiting[:] = [entry for entry in waiting if entry[0] is not failed]
    if not found["step"].milliseconds:
        raise next(iter(found["step"].errors.values()))
    return found
