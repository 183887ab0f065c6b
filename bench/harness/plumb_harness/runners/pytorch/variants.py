"""The ways to run PyTorch. The keys of their options are the fields of options.Options."""

from ...protocol import Json
from ...variants import TUNED_MALLOC, Settings, Variant
from ...workloads import walk

_ANYWHERE = {"channels_last": True, "fused_optimizer": True}
# Plumb's kernels flush denormals too.
_CPU = {**_ANYWHERE, "flush_denormal": True}
_GPU = {**_ANYWHERE, "cudnn_benchmark": True}
_COMPILED = {"compile_mode": "default"}


def eager_settings(device: str, _workload: Json) -> Settings:
    if device == "cpu":
        tuned = [Variant("eager, tuned malloc", _CPU, TUNED_MALLOC)]
    elif device.startswith("cuda"):
        tuned = [Variant("CUDA graph", {**_GPU, "cuda_graph": True}), Variant("eager", _GPU)]
    else:
        tuned = [Variant("eager, fused optimiser", {"fused_optimizer": True}), Variant("eager")]
    return {"default": [Variant("eager")], "tuned": tuned}


def compiled_settings(device: str, workload: Json) -> Settings:
    default = Variant("torch.compile", _COMPILED)
    if device == "cpu":
        # The other modes add CUDA graphs, and GEMM templates that the CPU uses only for frozen weights.
        tuned = [Variant("torch.compile, tuned malloc", {**_CPU, **_COMPILED}, TUNED_MALLOC)]
    elif device.startswith("cuda"):
        whole = {**_GPU, "compile_loss": True}
        graphed = {**whole, "cuda_graph": True}
        tuned = [
            Variant("torch.compile in a CUDA graph", {**graphed, **_COMPILED}),
            Variant("reduce-overhead", {**whole, "compile_mode": "reduce-overhead"}),
        ]
        # It compiles for much longer, and cannot reach the layers where a recurrent model spends its time.
        if not any(layer["type"] in ("lstm", "gru") for layer in walk(workload["layers"])):
            autotuned = {**graphed, "compile_mode": "max-autotune-no-cudagraphs"}
            tuned.append(Variant("max-autotune in a CUDA graph", autotuned))
    else:
        tuned = [Variant("torch.compile, fused optimiser", {**_COMPILED, "fused_optimizer": True}), default]
    return {"default": [default], "tuned": tuned}
