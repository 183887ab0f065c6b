"""A hardware energy counter, and the joules that it gathers from one reading to the next."""

from collections.abc import Callable
from dataclasses import dataclass

# No processor package draws this much. It tells a counter that wrapped from one that was reset.
MOST_WATTS = 2000
# A part that is switched on draws power, and the slowest counter moves ten times in this time.
STALL_SECONDS = 1


class MeterError(Exception):
    """Why there is no figure."""


@dataclass(frozen=True)
class Counter:
    part: str
    # In joules. It raises MeterError.
    read: Callable[[], float]
    # The seconds over which the steps in which it moves no longer matter.
    shortest_window: float
    # The joules at which it goes back to zero, if it ever gets there.
    wraps_at: float | None = None


class Tally:
    """What one counter has gathered since this was made. One bad reading spoils it for good."""

    def __init__(self, counter: Counter, now: float) -> None:
        self.counter = counter
        self.joules = 0.0
        self._last: float | None = None
        self._read_at = self._moved_at = now
        self._spoilt: str | None = None
        self.update(now)

    def update(self, now: float) -> None:
        if self._spoilt:
            return
        try:
            reading = self.counter.read()
            if self._last is not None and (gain := self._gain(reading - self._last, now - self._read_at)):
                self.joules += gain
                self._moved_at = now
            self._last, self._read_at = reading, now
        except MeterError as error:
            self._spoilt = str(error)

    def _gain(self, difference: float, seconds: float) -> float:
        part, wraps_at = self.counter.part, self.counter.wraps_at
        if wraps_at and MOST_WATTS * seconds > wraps_at:
            raise MeterError(f"the counter of {part} went unread for {seconds:.0f} s, and may have wrapped")
        if difference >= 0:
            return difference
        if wraps_at and 0 <= difference + wraps_at <= MOST_WATTS * max(seconds, STALL_SECONDS):
            return difference + wraps_at
        raise MeterError(f"the counter of {part} was reset")

    @property
    def fault(self) -> str | None:
        """Why `joules` cannot be believed."""
        if self._spoilt:
            return self._spoilt
        if not self.joules:
            return f"the counter of {self.counter.part} did not move"
        if self._read_at - self._moved_at > STALL_SECONDS:
            return f"the counter of {self.counter.part} stopped moving"
        return None
