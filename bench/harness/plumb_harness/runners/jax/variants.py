"""The ways to run the `jax` stack."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from ...protocol import Json
from ...variants import MALLOC, TUNED_MALLOC, Change, Settings, Variant
from ...workloads import layer_types
from ..layers import Layer, every_layer, read_layers


@dataclass(frozen=True)
class Tuning:
    """A variant's options. The defaults are what a user gets out of the box."""

    # Of dropout's masks.
    generator: str = "threefry2x32"
    # Whether recurrent layers multiply the inputs of all time steps at once, before the scan.
    hoist: bool = False
    unroll: int = 1
    cudnn_lstm: bool = False
    small_maps_as_products: bool = False
    # XLA's flags, for jit. There an unknown one is an exception, while in XLA_FLAGS it ends the process.
    compiler_options: Json = field(default_factory=dict)


WITHOUT_YNNPACK = {"xla_cpu_experimental_ynn_fusion_type": ""}
# XLA makes CUDA graphs by itself, but not of every kind of kernel, nor of short runs of them.
WIDER_GRAPHS = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CONVOLUTION,CUSTOM_CALL,WHILE,CONDITIONAL",
    "xla_gpu_graph_min_graph_size": 1,
}


def has_small_map(layer: Layer) -> bool:
    """Whether XLA swaps this convolution's image and kernel, which leaves it no fast kernel on a CPU."""
    if layer.type != "conv2d" or layer.options["groups"] > 1:
        return False
    height, width = layer.options["kernel"]
    return bool(layer.input[1] * layer.input[2] < height * width)


def features(tuning: Tuning) -> list[str]:
    """In words, where it differs from the default."""
    used = {
        "cuDNN LSTM": tuning.cudnn_lstm,
        "hoisted input products": tuning.hoist and not tuning.cudnn_lstm,
        f"scan unrolled by {tuning.unroll}": tuning.unroll > 1 and not tuning.cudnn_lstm,
        "small maps as products": tuning.small_maps_as_products,
        f"{tuning.generator} dropout": tuning.generator != Tuning.generator,
        "without YNNPACK": tuning.compiler_options == WITHOUT_YNNPACK,
        "wider CUDA graphs": tuning.compiler_options == WIDER_GRAPHS,
    }
    return [name for name, is_used in used.items() if is_used]


def settings(describe_layers: Callable[[Json], list[Json]], device: str, workload: Json) -> Settings:
    types = layer_types(workload)
    on_cpu = device == "cpu"
    # Shapes come from the binary, which `plumb install` may not have. Its workload has no convolution.
    small_maps = on_cpu and "conv2d" in types
    # A graph's shapes are known only as it is traced.
    if small_maps and "graph" not in workload:
        small_maps = any(map(has_small_map, every_layer(read_layers(describe_layers(workload)))))
    plain = Tuning(small_maps_as_products=small_maps)
    tuned: dict[str, Variant] = {}
    for tuning in _candidates(device, types, plain):
        # JAX's call of cuDNN takes a whole layer, where a graph has a node for each direction.
        if tuning.cudnn_lstm and "graph" in workload:
            continue
        name = ", ".join(features(tuning) + (["tuned malloc"] if on_cpu else [])) or "out of the box"
        tuned[name] = Variant(name, asdict(tuning), TUNED_MALLOC if on_cpu else {})
    return {"default": [Variant("out of the box")], "tuned": list(tuned.values())}


def _candidates(device: str, types: set[str], plain: Tuning) -> list[Tuning]:
    """At least one has no compiler options, which come and go with XLA's versions."""
    fast = replace(plain, generator="rbg") if "dropout" in types else plain
    on_gpu = device.startswith("cuda")

    if types & {"lstm", "gru"}:
        hoisted = replace(fast, hoist=True)
        if not on_gpu:
            return [hoisted, replace(hoisted, unroll=4), plain]
        unrolled = replace(hoisted, unroll=8)
        graphed = replace(unrolled, compiler_options=WIDER_GRAPHS)
        if "lstm" in types:
            return [replace(unrolled, cudnn_lstm=True), graphed, unrolled]
        return [graphed, unrolled, plain]
    if on_gpu:
        return [replace(fast, compiler_options=WIDER_GRAPHS), fast, plain]
    if device == "cpu":
        return [fast, replace(fast, compiler_options=WITHOUT_YNNPACK), plain]
    return [fast, plain]


CHANGES: list[Change] = [MALLOC]
