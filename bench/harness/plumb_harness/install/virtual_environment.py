"""One of Python's virtual environments: making it, filling it, and seeing what it holds."""

import json
from collections.abc import Collection
from pathlib import Path

from .programs import must_run, run, say
from .requirements import HARNESS_FOLDER

_LIST_PACKAGES = (
    "import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()), sep='\\n')"
)
_FIND_TORCH = "import json, sys, torch; print(json.dumps([torch.__file__, *sys.path[1:]]))"


class VirtualEnvironment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = folder / "bin/python"
        # Otherwise pip would count whatever is on PYTHONPATH as installed.
        self._isolated = (self.python, "-I")

    def packages(self) -> set[str]:
        """Each as NAME==VERSION. None at all if its interpreter does not run."""
        return set(run([*self._isolated, "-c", _LIST_PACKAGES]).stdout.split())

    def has_pip(self) -> bool:
        return run([*self._isolated, "-m", "pip", "--version"]).returncode == 0

    def create(self, base: Path) -> None:
        must_run(
            [base, "-c", "import sys; sys.exit(sys.version_info < (3, 10))"],
            f"{base} is not Python 3.10 or newer; name one that is with --python",
        )
        must_run(
            [base, "-m", "venv", "--clear", self.folder],
            f"{base} cannot make a virtual environment; on Debian and Ubuntu, install python3-venv",
        )

    def borrow_torch(self, owner: Path, replaced: Path) -> None:
        """Shows the packages of `owner` after our own, if it has PyTorch from elsewhere than `replaced`."""
        found = run([owner, "-c", _FIND_TORCH])
        if found.returncode:
            return
        torch, *folders = (Path(path).resolve() for path in json.loads(found.stdout.splitlines()[-1]))
        if torch.is_relative_to(replaced):
            return
        say(f"Using the PyTorch of {owner}, which is left as it is")
        # venv's --system-site-packages would miss the packages of an active environment.
        theirs = [path for path in folders if path != HARNESS_FOLDER and not path.is_relative_to(replaced)]
        ours = next(self.folder.glob("lib/python*/site-packages"))
        (ours / "borrowed.pth").write_text("".join(f"{path}\n" for path in theirs))

    def install(self, requirements: Collection[str], upgrade: bool) -> None:
        options = ["--disable-pip-version-check", "--no-input", "--quiet", "--prefer-binary"]
        options += ["--upgrade"] if upgrade else []
        must_run(
            [*self._isolated, "-m", "pip", "install", *options, "--", *sorted(requirements)],
            "pip failed, so this environment was left as it was. It said:",
        )
