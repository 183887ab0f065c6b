"""A workload's layers with their names, defaults and shapes, for the frameworks that cannot infer them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..protocol import Json

# Of one sample, in PyTorch's order: an image is (channels, height, width).
Shape = tuple[int, ...]

_RECURRENT_DEFAULTS = {"output": "last", "bidirectional": False}
_DEFAULTS: dict[str, Json] = {
    "linear": {"bias": True},
    "conv2d": {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "bias": True},
    "max_pool2d": {"padding": 0},
    "avg_pool2d": {"padding": 0},
    "batch_norm": {"momentum": 0.1, "eps": 1e-5},
    "layer_norm": {"eps": 1e-5},
    "lstm": _RECURRENT_DEFAULTS,
    "gru": _RECURRENT_DEFAULTS,
}
_SIZES = ("kernel", "stride", "padding", "dilation")


@dataclass(frozen=True, eq=False)
class Layer:
    type: str
    # Its tensors are `name.weight` and so on. Two layers without tensors may share one.
    name: str
    # The file's keys, with every default filled in and every size a (height, width) pair.
    options: Json
    input: Shape
    output: Shape
    # A concat's branches, or a residual's body and shortcut.
    branches: tuple[tuple["Layer", ...], ...] = ()

    @property
    def directions(self) -> tuple[str, ...]:
        """For each direction of a recurrent layer, what follows `weight_ih` and the like in a name."""
        return ("_l0", "_l0_reverse") if self.options["bidirectional"] else ("_l0",)


def resolve(workload: Json) -> tuple[Layer, ...]:
    return _sequence(workload["layers"], "", tuple(workload["input"]))


def every_layer(layers: Sequence[Layer]) -> Iterator[Layer]:
    """Depth first."""
    for layer in layers:
        yield layer
        for branch in layer.branches:
            yield from every_layer(branch)


def _sequence(specs: list[Json], prefix: str, shape: Shape) -> tuple[Layer, ...]:
    layers = []
    for position, spec in enumerate(specs):
        layers.append(_layer(spec, spec.get("name", f"{prefix}{position}"), shape))
        shape = layers[-1].output
    return tuple(layers)


def _layer(spec: Json, name: str, shape: Shape) -> Layer:
    kind = spec["type"]
    if kind == "residual":
        lists = {part: spec.get(part, []) for part in ("body", "shortcut")}
    elif kind == "concat":
        lists = {f"branches.{i}": branch for i, branch in enumerate(spec["branches"])}
    else:
        options = _options(spec)
        return Layer(kind, name, options, shape, _output(kind, options, shape))

    branches = tuple(_sequence(specs, f"{name}.{part}.", shape) for part, specs in lists.items())
    outputs = [branch[-1].output if branch else shape for branch in branches]
    return Layer(kind, name, {}, shape, outputs[0] if kind == "residual" else _joined(outputs), branches)


def _options(spec: Json) -> Json:
    options = _DEFAULTS.get(spec["type"], {}) | {k: v for k, v in spec.items() if k not in ("type", "name")}
    if "kernel" in options:
        options.setdefault("stride", options["kernel"])
    sizes = {key: options[key] for key in _SIZES if key in options}
    return options | {k: tuple(size) if isinstance(size, list) else (size, size) for k, size in sizes.items()}


def _joined(shapes: list[Shape]) -> Shape:
    if len(shapes[0]) == 3:
        return (sum(shape[0] for shape in shapes), *shapes[0][1:])
    return (*shapes[0][:-1], sum(shape[-1] for shape in shapes))


def _window_positions(options: Json, image: Shape) -> Iterator[int]:
    for axis, size in enumerate(image[1:]):
        span = options.get("dilation", (1, 1))[axis] * (options["kernel"][axis] - 1) + 1
        yield (size + 2 * options["padding"][axis] - span) // options["stride"][axis] + 1


def _output(kind: str, options: Json, shape: Shape) -> Shape:
    match kind:
        case "linear":
            return (*shape[:-1], options["features"])
        case "conv2d" | "max_pool2d" | "avg_pool2d":
            return (options.get("channels", shape[0]), *_window_positions(options, shape))
        case "global_avg_pool":
            return shape[:1]
        case "flatten":
            return (math.prod(shape),)
        case "embedding":
            return (*shape, options["features"])
        case "lstm" | "gru":
            width = options["hidden"] * (2 if options["bidirectional"] else 1)
            return (shape[0], width) if options["output"] == "sequence" else (width,)
    return shape
