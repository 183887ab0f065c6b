"""What both ends of docs/runner-protocol.md share."""

from typing import Any

VERSION = 1
# Before a weight's name, in a file of tensors.
GRADIENT = "grad."

Json = dict[str, Any]
