"""What each change of a tuned variant is worth: the step without it, against the step with all."""

import statistics
from contextlib import ExitStack, closing

from ..errors import StackError
from ..variants import Variant
from . import timing
from .inputs import Model
from .runner import Runner
from .tuning import Tuning

TURNS = 5


def measure_gains(tuning: Tuning, model: Model, window_seconds: float) -> None:
    """A failure here spoils only the gains, since the result itself has been measured."""

    def start(variant: Variant, held: ExitStack) -> Runner:
        runner = held.enter_context(closing(tuning.launcher.start(tuning.command, variant)[0]))
        runner.load(model, variant.options)
        runner.time(2)
        return runner

    def gain(without: Runner, whole: Runner) -> float:
        with tuning.launcher.alone(without, whole):
            steps = {}
            for runner in (without, whole):
                steps[runner] = timing.steps_for(runner.time, window_seconds / 2)
                timing.settle(runner.process)

            def milliseconds(runner: Runner) -> float:
                return timing.take_sample(runner.process, runner.time, steps[runner])[0].milliseconds

            return statistics.median(milliseconds(without) / milliseconds(whole) for _ in range(TURNS))

    with ExitStack() as held:
        whole = None
        for change, tweak in zip(tuning.changes(), tuning.result.changes, strict=True):
            try:
                whole = whole or start(tuning.variant(), held)
                with ExitStack() as briefly:
                    tweak.gain = gain(start(change.taken_from(tuning.variant()), briefly), whole)
            except StackError as error:
                if tuning.launcher.stopped:
                    raise
                tweak.failure = str(error)
                held.close()
                whole = None
