"""The harness behind `plumb compare`: checks that stacks compute the same thing, then times them."""

import sys
from pathlib import Path

# `python -m` searches the working folder first, where a user's random.py would replace the real one.
if sys.argv[:1] == ["-m"] and sys.path[0] == str(Path.cwd()):
    del sys.path[0]
