"""The short trial that picks the fastest of a setting's variants."""

from collections.abc import Sequence
from contextlib import closing

from ..errors import StackError
from ..variants import Variant
from . import timing
from .inputs import Model
from .launcher import Launcher
from .runner import Runner

WINDOWS = 3
# Once a variant is this much slower than the best so far, further windows will not save it.
HOPELESS = 2.0


def _milliseconds(runner: Runner, window_seconds: float, to_beat: float) -> float:
    runner.time(1)
    steps = timing.steps_for(runner.time, window_seconds / 2)
    times: list[float] = []
    while len(times) < WINDOWS and min(times, default=0) < HOPELESS * to_beat:
        times.append(timing.take_sample(runner.process, runner.time, steps)[0].milliseconds)
    # Noise only ever adds time.
    return min(times)


def run_trial(
    launcher: Launcher, command: tuple[str, ...], variants: Sequence[Variant], model: Model, seconds: float
) -> tuple[Variant, dict[str, float | str]]:
    """The winner, and each variant's milliseconds a step or the reason that it failed."""
    times: dict[str, float] = {}
    errors: dict[str, StackError] = {}
    waiting = [variant for variant in variants if not variant.is_fallback]
    fallbacks = [variant for variant in variants if variant.is_fallback]
    while waiting or (fallbacks and not times):
        waiting = waiting or [fallbacks.pop(0)]
        # Variants with the same environment share a process, until one of them fails.
        variant = waiting[0]
        try:
            with closing(launcher.start(command, variant)[0]) as runner:
                for variant in [other for other in waiting if other.environment == waiting[0].environment]:
                    runner.load(model, variant.options)
                    to_beat = min(times.values(), default=float("inf"))
                    times[variant.name] = _milliseconds(runner, seconds, to_beat)
                    waiting.remove(variant)
        except StackError as error:
            errors[variant.name] = error
            waiting.remove(variant)
    if not times:
        raise errors[variants[0].name]
    winner = min((v for v in variants if v.name in times), key=lambda variant: times[variant.name])
    found: dict[str, float | str] = {**times, **{name: str(error) for name, error in errors.items()}}
    return winner, {v.name: found[v.name] for v in variants if v.name in found}
