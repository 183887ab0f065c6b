"""A workload's layers with their names and shapes, for the frameworks that cannot infer them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..protocol import Json

# Of one sample, in PyTorch's order: an image is (channels, height, width).
Shape = tuple[int, ...]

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


def read_layers(described: Sequence[Json]) -> tuple[Layer, ...]:
    """From the list that `plumb describe --layers` prints."""
    return tuple(map(_layer, described))


def every_layer(layers: Sequence[Layer]) -> Iterator[Layer]:
    """Depth first."""
    for layer in layers:
        yield layer
        for branch in layer.branches:
            yield from every_layer(branch)


def _layer(described: Json) -> Layer:
    options = dict(described)
    kind, name = options.pop("type"), options.pop("name")
    input_shape, output_shape = tuple(options.pop("input_shape")), tuple(options.pop("output_shape"))
    branches = (
        [options.pop("body"), options.pop("shortcut")] if kind == "residual" else options.pop("branches", [])
    )
    for key in options.keys() & _SIZES:
        size = options[key]
        options[key] = tuple(size) if isinstance(size, list) else (size, size)
    return Layer(kind, name, options, input_shape, output_shape, tuple(map(read_layers, branches)))
