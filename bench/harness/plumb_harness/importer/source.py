"""The name of a model file, as a command takes it. This needs no framework."""

import dataclasses
import re
from pathlib import Path

from ..errors import UsageError

# Each shipped study, and beside it a folder of the same name with any model files of its own.
STUDIES = Path(__file__).parents[1] / "compare" / "studies"
_SHIPPED_NAME = re.compile(r"(?P<study>[\w-]+)/(?P<model>\w+)(:(?P<function>\w+))?")
_NAME = re.compile(r"(?P<path>.+\.py)(:(?P<function>\w+))?", re.DOTALL)
_LOAD_WEIGHTS = """model = MyModel()
    model.load_state_dict(torch.load({name!r}))"""
# How a model file would get the module, for each kind of file that holds no more than a part of one.
_SAVED_MODELS = {
    **dict.fromkeys((".pt", ".pth", ".bin", ".ckpt"), _LOAD_WEIGHTS),
    **dict.fromkeys(
        (".pt2", ".onnx"), "model = MyModel()  # the module that it was exported from, with its weights"
    ),
}
_TEMPLATE = """import torch

def build():
    {model}
    return {{"model": model,
            "inputs": (torch.randn(16, 3, 224, 224),),
            "target": torch.randint(10, (16,)),
            "loss": torch.nn.functional.cross_entropy}}"""


@dataclasses.dataclass(frozen=True)
class Source:
    path: Path
    function: str = "build"

    @staticmethod
    def shipped(text: str) -> "Source | None":
        """Takes STUDY/MODEL or STUDY/MODEL:NAME. Gives None if there is no such study with model files."""
        found = _SHIPPED_NAME.fullmatch(text)
        if not found or (folder := STUDIES / found["study"]) not in filter(Path.is_dir, STUDIES.iterdir()):
            return None
        models = {file.stem: file for file in sorted(folder.glob("*.py"))}
        if found["model"] not in models:
            raise UsageError(f"{folder.name} has no model {found['model']!r}; it has {', '.join(models)}")
        return Source(models[found["model"]], found["function"] or "build")

    @staticmethod
    def is_meant(text: str) -> bool:
        """Whether parse() takes it or explains it, where a workload could also be meant."""
        return (
            bool(_NAME.fullmatch(text) or Source.shipped(text)) or Path(text).suffix.lower() in _SAVED_MODELS
        )

    @staticmethod
    def parse(text: str) -> "Source":
        """Takes FILE.py, FILE.py:NAME, or the name of a shipped one."""
        if shipped := Source.shipped(text):
            return shipped
        if not (found := _NAME.fullmatch(text)):
            model = _SAVED_MODELS.get(Path(text).suffix.lower(), "model = MyModel()").format(name=text)
            raise UsageError(
                f"{text} is not a model file, and was not opened. Plumb needs the module and its loss. "
                f"Write a .py file like this one, and name that:\n\n{_TEMPLATE.format(model=model)}"
            )
        path = Path(found["path"])
        if not path.is_file():
            raise UsageError(f"there is no file {path}")
        return Source(path.absolute(), found["function"] or "build")

    @property
    def name(self) -> str:
        """For the workload."""
        return self.path.stem if self.function == "build" else f"{self.path.stem}-{self.function}"

    def __str__(self) -> str:
        return f"{self.path}:{self.function}"
