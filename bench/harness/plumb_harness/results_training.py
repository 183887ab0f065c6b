"""What whole training runs found, and what reaching their target cost. docs/cost.md gives the rules."""

from dataclasses import dataclass, field
from statistics import fmean

# With this many runs or more, the fastest and the slowest are left out of the means.
RUNS_TO_TRIM = 5


@dataclass(frozen=True)
class Score:
    """One evaluation in a run. The clocks and the energy count from the run's start."""

    epochs: float
    seconds: float
    # Without the evaluations.
    train_seconds: float
    joules: float | None
    # The mean since the evaluation before.
    train_loss: float
    test_loss: float
    test_accuracy: float | None

    @property
    def quality(self) -> float:
        return self.test_loss if self.test_accuracy is None else self.test_accuracy


@dataclass(frozen=True)
class Goal:
    """A test accuracy or loss, within `epochs`. With neither, the goal is to finish them."""

    epochs: int
    accuracy: float | None = None
    loss: float | None = None

    @property
    def has_target(self) -> bool:
        return self.accuracy is not None or self.loss is not None

    def is_met(self, score: Score) -> bool:
        if self.accuracy is not None:
            return score.test_accuracy is not None and score.test_accuracy >= self.accuracy
        return score.epochs >= self.epochs if self.loss is None else score.test_loss <= self.loss


@dataclass
class SeedRun:
    seed: int
    scores: list[Score] = field(default_factory=list)
    # Whether a loss stopped being finite, which ends the run.
    diverged: bool = False
    # Why scores have no joules.
    energy_reason: str = ""

    def arrival(self, goal: Goal) -> Score | None:
        return next(filter(goal.is_met, self.scores), None)


@dataclass(frozen=True)
class DataFacts:
    """Equal for the same samples, split in the same way."""

    fingerprint: str
    train_samples: int
    test_samples: int
    # They may name one machine's paths. A plan's digest leaves them out too.
    notices: list[str] = field(compare=False, repr=False)


@dataclass
class Training:
    """One stack's runs in one cell."""

    goal: Goal
    data: DataFacts
    seeds: list[int]
    runs: list[SeedRun] = field(default_factory=list)
    # From starting the process to being ready for a run: importing, loading the data and compiling.
    warm_up_seconds: float | None = None
    # The parts of the machine that the joules are of, and why any other was left out.
    metered: list[str] = field(default_factory=list)
    meter_reason: str = ""
    idle_watts: float | None = None
    # Of the first run: `times`, and the values at those times of each resource that could be read.
    trace: dict[str, list[float]] = field(default_factory=dict)

    @property
    def missed(self) -> list[SeedRun]:
        return [run for run in self.runs if not run.arrival(self.goal)]


@dataclass
class ToTarget:
    """Means over the runs that count. For `seconds`, `joules` or `cost`, a null has an entry in `reasons`."""

    seconds: float | None = None
    joules: float | None = None
    cost: float | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    runs: int = 0
    reached: int = 0
    seconds_low: float | None = None
    seconds_high: float | None = None
    train_seconds: float | None = None
    epochs: float | None = None
    joules_per_sample: float | None = None
    mean_watts: float | None = None
    idle_watts: float | None = None
    energy_delay: float | None = None
    metered: list[str] = field(default_factory=list)

    def unmeasured(self, reason: str) -> "ToTarget":
        self.reasons = dict.fromkeys(("seconds", "joules", "cost"), reason)
        return self


def _misses(training: Training) -> str:
    seeds = ", ".join(f"seed {run.seed}{' diverged' if run.diverged else ''}" for run in training.missed)
    return f"missed the target in {len(training.missed)} of {len(training.runs)} runs ({seeds})"


def to_target(training: Training, price_per_hour: float | None) -> ToTarget:
    arrivals = [(score, run) for run in training.runs if (score := run.arrival(training.goal))]
    found = ToTarget(
        runs=len(training.runs),
        reached=len(arrivals),
        idle_watts=training.idle_watts,
        metered=training.metered,
    )
    if training.missed:
        return found.unmeasured(_misses(training))
    if len(training.runs) < len(training.seeds):
        return found.unmeasured(f"only {len(training.runs)} of the {len(training.seeds)} runs were made")

    arrivals.sort(key=lambda arrival: arrival[0].seconds)
    kept = arrivals[1:-1] if len(arrivals) >= RUNS_TO_TRIM else arrivals
    scores = [score for score, _ in kept]
    seconds, epochs = fmean(score.seconds for score in scores), fmean(score.epochs for score in scores)
    found.seconds, found.seconds_low, found.seconds_high = seconds, scores[0].seconds, scores[-1].seconds
    found.train_seconds, found.epochs = fmean(score.train_seconds for score in scores), epochs

    if unmetered := [run for score, run in kept if not score.joules]:
        found.reasons["joules"] = unmetered[0].energy_reason or "no energy was recorded"
    else:
        found.joules = joules = fmean(score.joules or 0 for score in scores)
        found.joules_per_sample = joules / (epochs * training.data.train_samples)
        found.mean_watts, found.energy_delay = joules / seconds, joules * seconds
    if price_per_hour is None:
        found.reasons["cost"] = "no --price-per-hour was given"
    else:
        found.cost = price_per_hour * seconds / 3600
    return found
