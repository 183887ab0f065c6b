"""The table from ATen calls to Plumb's functions. Each module adds its rows to `table.py`."""

from . import draws, elementwise, layers, losses, reductions, shapes, windows

__all__ = ["draws", "elementwise", "layers", "losses", "reductions", "shapes", "windows"]
