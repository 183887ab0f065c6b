"""Whether the quality that whole runs reach differs between stacks, or between precisions."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from ..environments import PLUMB_STACKS
from ..results import Result
from ..results_training import Score, Training
from ..significance import LEVEL, Difference, holm, paired_difference
from .tables import Table
from .text import counted, number

# Losses that agree this closely differ by rounding alone.
LOSS_RESOLUTION = 1e-4


class Trained(NamedTuple):
    """A result that has made one or more whole runs."""

    result: Result
    training: Training
    # As much as tells it from the others of its workload.
    name: str


class Contrast(NamedTuple):
    ours: Trained
    against: Trained
    epochs: float = 0
    # With Holm's p. None if there is an obstacle to the test.
    difference: Difference | None = None
    obstacle: str = ""

    @property
    def differs(self) -> bool:
        return self.difference is not None and self.difference.p < LEVEL


def has_accuracy(study: Sequence[Trained]) -> bool:
    runs = (run for each in study for run in each.training.runs)
    return any(score.test_accuracy is not None for run in runs for score in run.scores)


def quality_name(study: Sequence[Trained]) -> str:
    return "test accuracy" if has_accuracy(study) else "test loss"


def quality_text(scores: Sequence[Score]) -> str:
    """Their mean."""
    mean = fmean(score.quality for score in scores)
    return f"{mean:#.4g}" if scores[0].test_accuracy is None else f"{mean:.2%}"


def last_shared_scores(*trainings: Training) -> list[Score]:
    """Each run's, after equal epochs. Empty if any diverged, which must not be averaged away."""
    runs = [run for training in trainings for run in training.runs]
    shared = min(0 if run.diverged else len(run.scores) for run in runs)
    return [run.scores[shared - 1] for run in runs] if shared else []


def _contrast(ours: Trained, against: Trained) -> Contrast:
    first, second = ours.training, against.training
    if [run.seed for run in first.runs] != [run.seed for run in second.runs]:
        return Contrast(ours, against, obstacle="their seeds differ")
    if not (scores := last_shared_scores(first, second)):
        return Contrast(ours, against, obstacle="a run diverged")
    if (pairs := len(first.runs)) < 2:
        return Contrast(ours, against, obstacle="it takes two seeds or more")
    if scores[0].test_accuracy is None:
        least_spread = LOSS_RESOLUTION * (fmean(score.test_loss for score in scores) or 1)
    else:
        # That of the difference between two numbers that are each rounded to a whole sample.
        least_spread = 1 / (first.data.test_samples * math.sqrt(6))
    differences = [a.quality - b.quality for a, b in zip(scores[:pairs], scores[pairs:], strict=True)]
    return Contrast(ours, against, scores[0].epochs, paired_difference(differences, least_spread))


def _pairs(study: Sequence[Trained]) -> Iterator[tuple[Trained, Trained]]:
    """Each against Plumb in its precision, and against itself in fp32. Failing those, against the first."""
    for each in study:
        result = each.result
        stacks = [other for other in study if other.result.precision == result.precision]
        precisions = [other for other in study if other.result.label == result.label]
        for against in (
            min(stacks, key=lambda other: other.result.stack not in PLUMB_STACKS),
            min(precisions, key=lambda other: other.result.precision != "fp32"),
        ):
            if against is not each:
                yield each, against


def contrasts(study: Sequence[Trained]) -> list[Contrast]:
    found = [_contrast(*pair) for pair in _pairs(study)]
    adjusted = iter(holm([each.difference.p for each in found if each.difference]))
    return [
        each._replace(difference=each.difference._replace(p=next(adjusted))) if each.difference else each
        for each in found
    ]


def quality_table(study: Sequence[Trained]) -> Table:
    scale, digits, heading = (100, ".2f", "Points") if has_accuracy(study) else (1, ".2g", "Loss")
    rows = []
    for each in contrasts(study):
        verdict, figures = "not tested", [""] * 4
        if each.difference:
            mean, low, high = (f"{scale * value:+{digits}}" for value in each.difference[:3])
            p = number(each.difference.p) if each.difference.p >= 0.001 else "<0.001"
            verdict = "differs" if each.differs else "within chance"
            figures = [f"{each.epochs:.3g}", mean, f"{low} to {high}", p]
        rows.append([each.ours.name, each.against.name, verdict, *figures])
    header = [quality_name(study).capitalize(), "Against", "Verdict", "Epochs", heading, "95% interval", "p"]
    return Table(header, rows, names=3)


def quality_verdicts(study: Sequence[Trained]) -> Iterator[str]:
    found, measure = contrasts(study), quality_name(study)
    tested = [each for each in found if each.difference]
    if differing := [each for each in tested if each.differs]:
        pairs = "; ".join(f"{each.ours.name} and {each.against.name}" for each in differing)
        yield f"After equal epochs, {measure} differs by more than chance between {pairs}."
    elif tested:
        yield (
            f"After equal epochs, no {measure} differs by more than chance "
            f"({counted(len(tested), 'comparison')} over {len(tested[0].ours.training.runs)} seeds)."
        )
    for obstacle in dict.fromkeys(each.obstacle for each in found if each.obstacle):
        untested = sum(each.obstacle == obstacle for each in found)
        yield f"{counted(untested, 'comparison')} of {measure} could not be tested: {obstacle}."
