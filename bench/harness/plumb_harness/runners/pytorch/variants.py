"""The ways to run PyTorch. The keys of their options are the fields of options.Options."""

from dataclasses import replace
from pathlib import Path

from ...protocol import Json
from ...variants import TUNED_MALLOC, Settings, Variant
from ...workloads import layer_types, walk
from .changes import CHANGES as CHANGES

_FUSED = {"fused_optimizer": True}
_COMPILED = {"compile_mode": "default"}
_ONEDNN = {"onednn_products": True}
_CPU_INFO = Path("/proc/cpuinfo")
# With no linear layer as wide, the products are too small for oneDNN to win.
_WIDE = 128


def _has(workload: Json, *types: str) -> bool:
    return bool(layer_types(workload).intersection(types))


def _wanted(**options: bool) -> Json:
    return {name: True for name, is_wanted in options.items() if is_wanted}


def _without(options: Json, *names: str) -> Json:
    return {name: value for name, value in options.items() if name not in names}


def _forward_tuning(device: str, workload: Json) -> Json:
    return _wanted(
        # Plumb's CPU kernels flush denormals too.
        flush_denormal=device == "cpu",
        cudnn_benchmark=device != "cpu",
        # Without a convolution, channels-last would only add a copy to `flatten`.
        channels_last=_has(workload, "conv2d"),
    )


def _tuning(device: str, workload: Json) -> Json:
    on_cpu = _wanted(rand_dropout=_has(workload, "dropout"), relu_after_pool=_pools_a_relu(workload))
    return _FUSED | _forward_tuning(device, workload) | (on_cpu if device == "cpu" else {})


def _pools_a_relu(workload: Json) -> bool:
    """In a user's module, other code may depend on the order of the layers."""
    return "graph" not in workload and _has(workload, "relu") and _has(workload, "max_pool2d")


def _onednn_may_win(workload: Json) -> bool:
    """MKL uses AVX-512 only on Intel's processors."""
    words = set(_CPU_INFO.read_text().split()) if _CPU_INFO.exists() else set()
    if not {"AuthenticAMD", "avx512bw"} <= words:
        return False
    if "graph" in workload or _has(workload, "gru"):
        return True
    return any(layer["type"] == "linear" and layer["features"] >= _WIDE for layer in walk(workload["layers"]))


def _on_cpu(name: str, options: Json, workload: Json, is_for_inference: bool = False) -> list[Variant]:
    """With oneDNN's products if those may win, and with MKL's, which are quicker to start."""
    plain = Variant(name, options, TUNED_MALLOC, is_for_inference=is_for_inference)
    onednn = replace(plain, name=f"{name}, oneDNN's products", options=options | _ONEDNN)
    return [onednn, plain] if _onednn_may_win(workload) else [plain]


def _settings(workload: Json, default: Variant, tuned: list[Variant]) -> Settings:
    """A user's module may fail on channels-last images, where it calls view(), or on any other tuning.

    An older PyTorch may lack one of Inductor's options.
    """
    training = [variant for variant in tuned if not variant.is_for_inference]
    last, fallbacks = training[-1], []
    all_channels_last = all(variant.options.get("channels_last") for variant in training)
    if "graph" in workload and (all_channels_last or last.options.get("cuda_graph")):
        options = _without(last.options, "channels_last", "cuda_graph")
        fallbacks.append(Variant(f"{default.name}, channels-first", options, last.environment))
    if "graph" in workload or last.options.get("recompute_masks"):
        fallbacks.append(Variant(f"{default.name}, untuned", default.options, last.environment))
    return {"default": [default], "tuned": [*tuned, *(replace(one, is_fallback=True) for one in fallbacks)]}


def _eager_on_cpu(workload: Json) -> list[Variant]:
    tuning = _tuning("cpu", workload)
    tuned = _on_cpu("eager, tuned malloc", tuning, workload)
    # Some of a user's ops, such as group norm, may be slower on channels-last images.
    if "graph" in workload and "channels_last" in tuning:
        tuned += [
            replace(one, name=f"{one.name}, channels-first", options=_without(one.options, "channels_last"))
            for one in tuned
        ]
    folds = _has(workload, "batch_norm") and _has(workload, "conv2d")
    frozen = _without(tuning, "fused_optimizer", "rand_dropout") | _wanted(
        prepack=True, fold_batch_norm=folds
    )
    return [*tuned, Variant("eager, prepacked weights", frozen, TUNED_MALLOC, is_for_inference=True)]


def eager_settings(device: str, workload: Json) -> Settings:
    default, tuning = Variant("eager"), _tuning(device, workload)
    if device == "cpu":
        tuned = _eager_on_cpu(workload)
    elif device.startswith("cuda"):
        graphed = {**tuning, "cuda_graph": True}
        tuned = [Variant("CUDA graph", graphed), Variant("eager", tuning)]
        # Channels-last is for the tensor cores, which fp32 does not use.
        if "channels_last" in tuning:
            tuned.append(Variant("CUDA graph, channels-first", _without(graphed, "channels_last")))
        if _has(workload, "batch_norm") and _has(workload, "conv2d"):
            folded = _without(graphed, "fused_optimizer") | {"fold_batch_norm": True}
            tuned.append(Variant("CUDA graph, batch norm folded", folded, is_for_inference=True))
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
    default, tuning = Variant("torch.compile", _COMPILED), _tuning(device, workload) | _COMPILED
    frozen = _forward_tuning(device, workload) | _COMPILED | {"freezing": True}
    if device == "cpu":
        # A C++ wrapper, or compiling the loss, gains too little here for the time that it takes to compile.
        tuning |= _wanted(
            aten_max_pool=_has(workload, "max_pool2d"),
            recompute_masks="graph" in workload or _has(workload, "relu", "dropout"),
        )
        tuned = [
            *_on_cpu("torch.compile, tuned malloc", tuning, workload),
            *_on_cpu("torch.compile, frozen weights", frozen, workload, is_for_inference=True),
        ]
    elif device.startswith("cuda"):
        whole = {**tuning, "compile_loss": True}
        graphed = {**whole, "cuda_graph": True}
        tuned = [
            Variant("torch.compile in a CUDA graph", graphed),
            Variant("reduce-overhead", {**whole, "reduce_overhead": True}),
        ]
        # It compiles for much longer, and cannot reach the layers where a recurrent model spends its time.
        if not _has(workload, "lstm", "gru"):
            tuned.append(Variant("max-autotune in a CUDA graph", {**graphed, "max_autotune": True}))
        frozen["cuda_graph"] = True
        tuned.append(Variant("frozen weights in a CUDA graph", frozen, is_for_inference=True))
    else:
        tuned = [Variant("torch.compile, fused optimiser", {**_COMPILED, **_FUSED}), default]
    return _settings(workload, default, tuned)
