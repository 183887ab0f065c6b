"""One energy meter and one resource trace for every stack, read from outside its process."""

from .meter import Meter
from .recording import Energy, Recording
from .trace import Trace

__all__ = ["Energy", "Meter", "Recording", "Trace"]
