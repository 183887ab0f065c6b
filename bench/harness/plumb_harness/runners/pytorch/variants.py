"""The ways to run PyTorch. The keys of their options are the fields of options.Options."""

from dataclasses import replace

from ...protocol import Json
from ...variants import MALLOC, TUNED_MALLOC, Change, Settings, Variant
from ...workloads import layer_types

_FUSED = {"fused_optimizer": True}
_COMPILED = {"compile_mode": "default"}


def _has(workload: Json, *types: str) -> bool:
    return bool(layer_types(workload).intersection(types))


def _tuning(device: str, workload: Json) -> Json:
    # Plumb's CPU kernels flush denormals too.
    own = "flush_denormal" if device == "cpu" else "cudnn_benchmark"
    # Without a convolution, channels-last would only add a copy to `flatten`.
    return {**_FUSED, own: True, "channels_last": _has(workload, "conv2d")}


def _settings(workload: Json, default: Variant, tuned: list[Variant]) -> Settings:
    """A user's module may fail on channels-last images, where it calls view(), or on any other tuning."""
    if "graph" in workload:
        last = tuned[-1]
        fallbacks = [Variant(f"{default.name}, untuned", default.options, last.environment)]
        if all(variant.options.get("channels_last") for variant in tuned) or last.options.get("cuda_graph"):
            options = {**last.options, "channels_last": False, "cuda_graph": False}
            fallbacks.insert(0, Variant(f"{default.name}, channels-first", options, last.environment))
        tuned = [*tuned, *(replace(variant, is_fallback=True) for variant in fallbacks)]
    return {"default": [default], "tuned": tuned}


def eager_settings(device: str, workload: Json) -> Settings:
    default, tuning = Variant("eager"), _tuning(device, workload)
    if device == "cpu":
        tuned = [Variant("eager, tuned malloc", tuning, TUNED_MALLOC)]
        # Some of a user's ops, such as group norm, may be slower on channels-last images.
        if "graph" in workload and tuning["channels_last"]:
            as_given = {**tuning, "channels_last": False}
            tuned.append(Variant("eager, tuned malloc, channels-first", as_given, TUNED_MALLOC))
    elif device.startswith("cuda"):
        graphed = {**tuning, "cuda_graph": True}
        tuned = [Variant("CUDA graph", graphed), Variant("eager", tuning)]
        # Channels-last is for the tensor cores, which fp32 does not use.
        if tuning["channels_last"]:
            tuned.append(Variant("CUDA graph, channels-first", {**graphed, "channels_last": False}))
    else:
        tuned = [Variant("eager, fused optimiser", _FUSED), default]
    return _settings(workload, default, tuned)


def ddp_settings(device: str, workload: Json) -> Settings:
    """With no CUDA graph, which would need DistributedDataParallel to be built for capture."""
    eager = eager_settings(device, workload)
    tuned = next(variant for variant in eager["tuned"] if not variant.options.get("cuda_graph"))
    lean = Variant(f"{tuned.name}, static graph", {**tuned.options, "lean_ddp": True}, tuned.environment)
    return {**eager, "tuned": [lean, tuned]}


def compiled_settings(device: str, workload: Json) -> Settings:
    default, tuning = Variant("torch.compile", _COMPILED), {**_tuning(device, workload), **_COMPILED}
    if device == "cpu":
        # The other modes add CUDA graphs, and GEMM templates that the CPU uses only for frozen weights.
        tuned = [Variant("torch.compile, tuned malloc", tuning, TUNED_MALLOC)]
    elif device.startswith("cuda"):
        whole = {**tuning, "compile_loss": True}
        graphed = {**whole, "cuda_graph": True}
        tuned = [
            Variant("torch.compile in a CUDA graph", graphed),
            Variant("reduce-overhead", {**whole, "compile_mode": "reduce-overhead"}),
        ]
        # It compiles for much longer, and cannot reach the layers where a recurrent model spends its time.
        if not _has(workload, "lstm", "gru"):
            autotuned = {**graphed, "compile_mode": "max-autotune-no-cudagraphs"}
            tuned.append(Variant("max-autotune in a CUDA graph", autotuned))
    else:
        tuned = [Variant("torch.compile, fused optimiser", {**_COMPILED, **_FUSED}), default]
    return _settings(workload, default, tuned)


CHANGES: list[Change] = [MALLOC]
