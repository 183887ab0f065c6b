"""What a variant may choose."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    xla: bool = False
    # Whether the timed calls go straight to a traced function, without matching their arguments to a trace.
    concrete_functions: bool = False
    pad_small_maps: bool = False
