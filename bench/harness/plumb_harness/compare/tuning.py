"""Which of a setting's variants is timed for each kind: the trial's winner, once it has passed the gate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..errors import StackError, UnavailableError
from ..protocol import Json
from ..results import InferenceChoice, Result, Tweak
from ..variants import Change, Variant
from .gate import StepsGate
from .inputs import Model
from .launcher import Launcher
from .runner import Runner
from .slot import Slot
from .timing import Timed
from .trial import Times, run_trial

# Another variant costs a check and a compilation, so it must beat the one that trains by more than noise.
_WORTH_SWITCHING = 1.05


class Tuning:
    """Keeps the result's account of its variants up to date."""

    def __init__(
        self,
        result: Result,
        command: tuple[str, ...],
        variants: Sequence[Variant],
        launcher: Launcher,
        changes: Sequence[Change] = (),
    ) -> None:
        self.result, self.command, self.launcher = result, command, launcher
        # The gate goes on in the trial's process. No timing does.
        self.slot = Slot(launcher, command)
        self._variants, self._changes = variants, changes
        self._trials: dict[str, Times] = {"step": Times()}
        self._chosen = {"step": next(variant for variant in variants if not variant.is_for_inference)}

    def variant(self, kind: str = "step") -> Variant:
        return self._chosen.get(kind, self._chosen["step"])

    def changes(self, kind: str = "step") -> list[Change]:
        is_tuned = self.result.setting == "tuned"
        return [change for change in self._changes if is_tuned and change.is_in(self.variant(kind))]

    def run_trial(self, model: Model, window_seconds: float, kinds: Mapping[str, Timed]) -> None:
        variants = [v for v in self._variants if len(kinds) > 1 or not v.is_for_inference]
        if sum(not variant.is_fallback for variant in variants) > 1:
            self._trials = run_trial(self.slot, variants, model, window_seconds, kinds)
            for kind in kinds:
                self._choose(kind)
        self._note()

    def pass_gate(self, gate: StepsGate) -> None:
        try:
            self._check_training(gate)
            checked = [self.variant()]
            for kind in self._trials:
                while (variant := self.variant(kind)) not in checked:
                    try:
                        self._check(variant, gate.check_inference)
                        checked.append(variant)
                    except StackError as error:
                        self._rule_out(variant, error)
        finally:
            self._note()
        self.result.checked = True

    def _check_training(self, gate: StepsGate) -> None:
        """One that fails gives way to the next fastest, and then to each fallback. The trial says so."""
        times = self._trials["step"]
        while True:
            try:
                return self._check(self.variant(), gate.check)
            except StackError as error:
                failed = self.variant()
                others = [v for v in self._variants if v is not failed and v.name not in times.errors]
                # What is not installed is not so for a fallback either.
                is_missing = isinstance(error, UnavailableError)
                successor = times.winner(others) or next(
                    (variant for variant in others if variant.is_fallback and not is_missing), None
                )
                if not successor:
                    raise
                self._rule_out(failed, error)
                self._chosen["step"] = successor

    def _check(self, variant: Variant, check: Callable[[Runner, Json], None]) -> None:
        # Several stacks are checked at once, and OpenMP threads that spin would starve each other.
        sharing = replace(variant, environment={**variant.environment, "OMP_WAIT_POLICY": "passive"})
        runner = self.slot.runner_for(variant if self.slot.suits(variant) else sharing)
        self.result.versions = self.slot.greeting.versions
        check(runner, variant.options)

    def _choose(self, kind: str) -> None:
        """A kind with no choice of its own follows the step's."""
        times = self._trials[kind].milliseconds
        self._chosen.pop(kind, None)
        if winner := self._trials[kind].winner(self._variants):
            usual = float("inf") if kind == "step" else times.get(self.variant().name, float("inf"))
            if _WORTH_SWITCHING * times[winner.name] < usual:
                self._chosen[kind] = winner

    def _rule_out(self, variant: Variant, error: StackError) -> None:
        self.slot.close()
        for kind, times in self._trials.items():
            is_training = kind == "step"
            if not is_training or variant is self.variant():
                times.milliseconds.pop(variant.name, None)
                times.errors[variant.name] = error
            if not is_training:
                self._choose(kind)

    def _note(self) -> None:
        def tweaks(kind: str) -> list[Tweak]:
            return [Tweak(each.name, each.python, dict(each.environment)) for each in self.changes(kind)]

        result, listed = self.result, partial(Times.listed, variants=self._variants)
        result.variant, result.environment = self.variant().name, dict(self.variant().environment)
        result.trial, result.changes = listed(self._trials["step"]), tweaks("step")
        result.inference_choices = {
            kind: InferenceChoice(self.variant(kind).name, trial=listed(times), changes=tweaks(kind))
            for kind, times in self._trials.items()
            if kind != "step"
        }
