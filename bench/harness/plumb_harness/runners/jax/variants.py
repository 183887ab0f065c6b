"""The ways to run the `jax` stack."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ... import graphs
from ...protocol import Json
from ...variants import MALLOC, TUNED_MALLOC, Change, Settings, Variant
from ...workloads import layer_types
from ..layers import Layer, every_layer, read_layers
from . import recipes

PHILOX = "philox2x32"

WITHOUT_YNNPACK = {"xla_cpu_experimental_ynn_fusion_type": ""}
# XLA stops at 256 bits unless it is told otherwise.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
# Otherwise XLA copies each weight that the backward pass reads, before it updates it.
FEWER_COPIES = {"xla_cpu_copy_insertion_use_region_analysis": True}
# XLA makes CUDA graphs by itself, but not of every kind of kernel, nor of short runs of them.
_CAPTURED = "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE,CONDITIONAL"
WIDER_GRAPHS = {"xla_gpu_enable_command_buffer": _CAPTURED, "xla_gpu_graph_min_graph_size": 1}
# Apart from the rest, since cuDNN refuses some of its convolutions while XLA captures them.
CAPTURED_CONVOLUTIONS = {"xla_gpu_enable_command_buffer": f"{_CAPTURED},CONVOLUTION"}
_FLAGS: dict[str, Json] = {
    "without_ynnpack": WITHOUT_YNNPACK,
    "wide_vectors": WIDE_VECTORS,
    "fewer_copies": FEWER_COPIES,
    "wider_graphs": WIDER_GRAPHS,
    "captured_convolutions": CAPTURED_CONVOLUTIONS,
}


@dataclass(frozen=True)
class Tuning:
    """A variant's options, which CHANGES describes. The defaults are what a user gets out of the box."""

    # Of dropout's masks.
    generator: str = "threefry2x32"
    # Whether recurrent layers take the products of all time steps at once, outside the scan.
    hoist: bool = False
    unroll: int = 1
    cudnn_lstm: bool = False
    small_maps_as_products: bool = False
    folded_channels: bool = False
    groups_by_taps: bool = False
    flat_products: bool = False
    pooling_by_slices: bool = False
    plain_attention: bool = False
    norms_by_rows: bool = False
    without_ynnpack: bool = False
    wide_vectors: bool = False
    fewer_copies: bool = False
    wider_graphs: bool = False
    captured_convolutions: bool = False
    # Any other flags of XLA's.
    compiler_options: Json = field(default_factory=dict)

    @property
    def flags(self) -> Json:
        """For jit. There an unknown one is an exception, while in XLA_FLAGS it ends the process."""
        chosen = [flags for option, flags in _FLAGS.items() if getattr(self, option)]
        return {name: value for flags in (*chosen, self.compiler_options) for name, value in flags.items()}


class _Convolution(NamedTuple):
    kernel: tuple[int, ...]
    channels: int
    groups: int
    # Of its input. A graph's is known only as it is traced, and so counts as the least.
    pixels: int = 1


def is_worth_folding(channels: int, kernel: Sequence[int]) -> bool:
    """Whether it pays to fold a convolution's input channels into its rows. A large kernel gains nothing."""
    return channels <= 4 and math.prod(kernel) <= 25


def features(options: Json) -> list[str]:
    """In words, where they differ from the default."""
    return [change.name for change in CHANGES if change.is_in(Variant("", options))]


def settings(describe_layers: Callable[[Json], list[Json]], device: str, workload: Json) -> Settings:
    types = layer_types(workload)
    if device == "cpu":
        tuned = _for_cpu(_cpu_forms(describe_layers, workload, types), types)
    else:
        candidates = _for_accelerator(device.startswith("cuda"), types, "graph" in workload)
        named = {", ".join(features(options)) or "out of the box": options for options in candidates}
        tuned = [Variant(name, options) for name, options in named.items()]
    return {"default": [Variant("out of the box")], "tuned": tuned}


def _for_cpu(forms: Json, types: set[str]) -> list[Variant]:
    fast = forms | {"wide_vectors": True, "fewer_copies": True}
    if "dropout" in types:
        fast["generator"] = PHILOX
    variants = [Variant("with YNNPACK", fast, TUNED_MALLOC)]
    if "hoist" not in forms:
        variants.append(Variant("without YNNPACK", fast | {"without_ynnpack": True}, TUNED_MALLOC))
    if forms:
        # Those forms mostly mend gradients, and can slow a forward pass.
        plain = {"wide_vectors": True}
        variants.append(Variant("XLA's own forms", plain, TUNED_MALLOC, is_for_inference=True))
    # Flags and generators come and go with JAX's versions.
    return [*variants, Variant("with XLA's own flags", forms, TUNED_MALLOC, is_fallback=True)]


def _cpu_forms(describe_layers: Callable[[Json], list[Json]], workload: Json, types: set[str]) -> Json:
    """The options that change how some layer of this model is written, or for a graph that may."""
    if "graph" in workload:
        convolutions, has_more_axes = list(_convolutions_in(graphs.Graph(workload))), True
    else:
        # Shapes come from the binary, which `plumb install` may not have. Its workload has only vectors.
        has_shapes = len(workload["input"]) > 1 or "embedding" in types
        layers = list(every_layer(read_layers(describe_layers(workload)))) if has_shapes else []
        convolutions = [_convolution_of(layer) for layer in layers if layer.type == "conv2d"]
        has_more_axes = any(layer.type == "linear" and len(layer.input) > 1 for layer in layers)
    whole = [convolution for convolution in convolutions if convolution.groups == 1]
    applies = {
        "hoist": types & {"lstm", "gru"},
        "pooling_by_slices": types & {"max_pool2d", "avg_pool2d", "adaptive_max_pool2d"},
        "small_maps_as_products": any(each.pixels < math.prod(each.kernel) for each in whole),
        "folded_channels": any(is_worth_folding(each.channels, each.kernel) for each in whole),
        "groups_by_taps": len(whole) < len(convolutions),
        "flat_products": has_more_axes or any(each.kernel == (1, 1) for each in whole),
        "norms_by_rows": "graph" in workload and "layer_norm" in types,
        "plain_attention": "scaled_dot_product_attention" in types,
    }
    return {option: True for option, does in applies.items() if does}


def _convolution_of(layer: Layer) -> _Convolution:
    channels, height, width = layer.input
    return _Convolution(layer.options["kernel"], channels, layer.options["groups"], height * width)


def _convolutions_in(graph: graphs.Graph) -> Iterator[_Convolution]:
    for node in graph.nodes:
        if node["op"] in ("conv1d", "conv2d"):
            _, weight, _, (*_, groups) = graphs.arguments(node, graph.tensors.get, rows=1)
            # Filters that the graph works out have no shape yet, so any form may apply.
            _, channels, *kernel = weight["shape"] if weight else (1, 1, 3, 3)
            yield _Convolution(tuple(kernel), channels * groups, groups)


def _for_accelerator(is_gpu: bool, types: set[str], is_graph: bool) -> list[Json]:
    """At least one has no flags, which come and go with XLA's versions."""
    fast: Json = {"generator": "rbg"} if "dropout" in types else {}
    graphed = {"wider_graphs": True}
    if not types & {"lstm", "gru"}:
        whole = [fast | graphed | {"captured_convolutions": True}] if types & {"conv1d", "conv2d"} else []
        return [fast | graphed, *whole, fast, {}] if is_gpu else [fast, {}]
    hoisted = fast | {"hoist": True}
    unrolled = hoisted | {"unroll": 8}
    if not is_gpu:
        return [hoisted, unrolled, {}]
    # JAX's call of cuDNN takes a whole layer, where a graph has a node for each direction.
    if "lstm" in types and not is_graph:
        return [(unrolled if "gru" in types else fast) | {"cudnn_lstm": True}, unrolled | graphed, unrolled]
    return [unrolled | graphed, unrolled, {}]


def _flag_change(name: str, option: str) -> Change:
    lines = (
        f"flags |= {_FLAGS[option]}  # From flags = {{}}.\n"
        "step = jax.jit(train_step, donate_argnums=0, compiler_options=flags)"
    )
    return Change(name, lines, {option: True})


CHANGES: list[Change] = [
    Change("cuDNN LSTM", recipes.CUDNN_LSTM, {"cudnn_lstm": True}),
    Change("products outside the scan", recipes.HOISTED, {"hoist": True}),
    Change("scan unrolled by 8", recipes.UNROLLED, {"unroll": 8}),
    Change("pooling by slices", recipes.POOLING, {"pooling_by_slices": True}),
    Change("small maps as products", recipes.SMALL_MAPS, {"small_maps_as_products": True}),
    Change("few channels folded into rows", recipes.FOLDED, {"folded_channels": True}),
    Change("grouped convolutions tap by tap", recipes.GROUPED, {"groups_by_taps": True}),
    Change("products of two axes", recipes.FLAT, {"flat_products": True}),
    Change("attention as two products", recipes.ATTENTION, {"plain_attention": True}),
    Change("layer norm by rows", recipes.LAYER_NORM, {"norms_by_rows": True}),
    Change("Philox dropout", recipes.PHILOX, {"generator": PHILOX}),
    Change("rbg dropout", recipes.RBG, {"generator": "rbg"}),
    _flag_change("512-bit vectors", "wide_vectors"),
    _flag_change("no copies of weights", "fewer_copies"),
    _flag_change("without YNNPACK", "without_ynnpack"),
    _flag_change("wider CUDA graphs", "wider_graphs"),
    _flag_change("convolutions in CUDA graphs", "captured_convolutions"),
    MALLOC,
]
