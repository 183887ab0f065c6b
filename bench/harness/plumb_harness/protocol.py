"""What both ends of docs/runner-protocol.md share."""

from typing import Any

VERSION = 1
# Before a weight's name, in a file of tensors.
GRADIENT = "grad."
# Among a runner's departures, the one that is no change to the mathematics.
TRANSLATION = "translation"
PHASES = ("forward", "backward", "update")
# In a profile, what stands for a layer's name where there is none. The first has the loss.
NO_LAYER, OPTIMIZER, BETWEEN_KERNELS = "(no layer)", "(optimizer)", "(between kernels)"
# Why PyTorch cannot run an imported workload that has come without one.
NEEDS_MODEL_FILE = "it needs the model file, since it runs the module itself; compare FILE.py instead"

Json = dict[str, Any]
