"""`python -m plumb_harness.check.versions` names Python and the packages that a GPU run depends on."""

import importlib.metadata
import platform
import re
import sys

for name, version in sorted({(d.name or "", d.version) for d in importlib.metadata.distributions()}):
    if re.fullmatch(r"torch|triton|numpy|nvidia[-_].*", name):
        print(name, version)
print(f"Python {platform.python_version()} at {sys.executable}, on {platform.platform()}")
