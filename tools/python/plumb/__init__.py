"""Where pip puts the `plumb` command, its harness and the C++ library."""

from pathlib import Path

# As an install prefix, so it also serves as CMAKE_PREFIX_PATH.
PREFIX = Path(__file__).resolve().with_name("prefix")
