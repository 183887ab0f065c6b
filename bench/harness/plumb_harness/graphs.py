"""The graph file of an imported workload, as docs/graph-file.md describes it. Plumb has validated it."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .protocol import Json

# Their results are constants to the gradient, whatever their operands.
_WITHOUT_GRADIENT = (
    *("detach", "argmax", "argmin", "any", "all", "one_hot", "bernoulli"),
    *("gt", "lt", "ge", "le", "eq", "ne", "logical_and", "logical_or", "logical_not"),
)
# Where among an op's arguments a word is no tensor's name, though a model may have a buffer called "mean".
_ENUMERATORS = {
    **dict.fromkeys(("cast", "arange", "constant"), (1,)),
    **dict.fromkeys(("recurrent", "recurrent_from", "plain_recurrent"), (0,)),
    "pad": (2, 0),
    "interpolate": (1, 2),
    "cross_entropy": (2, 2),
    "ctc_loss": (4, 1),
}
# A height and a width that have no default. One number may stand for both, as it may for any tuple here.
_PAIR = (None, None)
_CONVOLUTION = [(1, 1), (0, 0), (1, 1), 1]
# What stands for an argument or an option that is null or left out, where any may be.
_DEFAULTS: dict[str, list[Any]] = {
    "linear": [None] * 3,
    "conv1d": [None, None, None, [1, 0, 1, 1]],
    "conv2d": [None, None, None, _CONVOLUTION],
    "conv_transpose2d": [None, None, None, _CONVOLUTION, (0, 0)],
    **{op: [None, [_PAIR, _PAIR, (0, 0), False, True]] for op in ("max_pool2d", "avg_pool2d")},
    **{op: [None, _PAIR] for op in ("adaptive_max_pool2d", "adaptive_avg_pool2d")},
    "interpolate": [None, [_PAIR, _PAIR, "nearest", False]],
    "batch_norm": [*[None] * 5, [False, 0.1, 1e-5]],
    "scaled_dot_product_attention": [None, None, None, [None, False, None, None, 0.0]],
    "recurrent_from": [None, None, [None] * 2, [None] * 4],
    "cross_entropy": [None, None, [None, -100, "mean", 0.0]],
    "plain_recurrent": [None, None, [None] * 4, None, False],
    "local_response_norm": [None, None, [1e-4, 0.75, 1.0]],
    "ctc_loss": [*[None] * 4, [0, "mean", False]],
    "topk": [None, None, None, [True]],
    **{op: [None, None, [1, False]] for op in ("var", "stddev")},
    "pad": [None, None, ["constant", 0]],
}


def _with_defaults(given: Any, default: Any) -> Any:
    if isinstance(default, list):
        return [_with_defaults(*pair) for pair in itertools.zip_longest(given or [], default)]
    if given is None:
        return None if default is _PAIR else default
    return [given, given] if isinstance(default, tuple) and not isinstance(given, list) else given


def arguments(node: Json, tensor: Callable[[str], Any], rows: int) -> list[Any]:
    """All of them, with each number worked out, and with what `tensor` gives for each tensor's name."""

    def read(argument: Any, place: tuple[int, ...]) -> Any:
        match argument:
            case str() if place != _ENUMERATORS.get(node["op"]):
                return tensor(argument)
            case list():
                return [read(item, (*place, index)) for index, item in enumerate(argument)]
            case {"rows": times}:
                return times * rows + argument.get("plus", 0)
            case {"number": text}:
                return float(text)
        return argument

    return list(_with_defaults(read(node["args"], ()), _DEFAULTS.get(node["op"], [])))


def _is_at_or_under(name: str, place: str) -> bool:
    return f"{name}.".startswith(f"{place}.")


class Graph:
    def __init__(self, workload: Json) -> None:
        self._workload = workload
        path = Path(workload["graph"])
        fields = json.loads(path.read_text())
        self.weights_file = path.with_name("model.safetensors")
        self.example_file = path.with_name("batch.safetensors")
        self.constants_file = path.with_name("constants.safetensors")
        kept = (path, self.weights_file, self.example_file, self.constants_file)
        self.files = [file for file in kept if file.exists()]
        self.least_rows: int = fields["rows"][0]
        self.most_rows: int | None = fields["rows"][1]
        self.target: str | None = (fields["target"] or {}).get("name")
        self.train: Json = fields["train"]
        self.eval: Json = fields["eval"]
        # By the first of each one's names.
        self.tensors: dict[str, Json] = {tensor["names"][0]: tensor for tensor in fields["tensors"]}

    @property
    def nodes(self) -> list[Json]:
        return [*self.train["nodes"], *self.eval["nodes"]]

    def takes(self, rows: int) -> bool:
        return self.least_rows <= rows <= (self.most_rows or rows)

    def names(self, role: str) -> list[str]:
        return [name for name, tensor in self.tensors.items() if tensor["role"] == role]

    def parameters_under(self, places: list[str]) -> set[str]:
        """Those that `freeze` or a parameter group names."""
        return {
            name
            for name in self.names("parameter")
            if any(_is_at_or_under(alias, place) for alias in self.tensors[name]["names"] for place in places)
        }

    def trained(self) -> list[str]:
        """The parameters that are not frozen and get a gradient. PyTorch does not even decay the others."""
        reached = {self.train["loss"]}
        for node in reversed(self.train["nodes"]):
            if node["op"] not in _WITHOUT_GRADIENT and reached.intersection(node["results"]):
                arguments(node, reached.add, rows=1)
        reached -= self.parameters_under(self._workload.get("freeze", []))
        return [name for name in self.names("parameter") if name in reached]
