"""What eager PyTorch can do once the weights no longer change."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import TypeGuard, TypeVar

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from .options import Options

_onednn = torch.ops.mkldnn
_NO_ACTIVATION = ("none", (), "")
# A smaller product is over before a call of oneDNN has begun.
_FEWEST_LINEAR_WEIGHTS = 2**16

Layer = TypeVar("Layer", bound=nn.Module)


def prepare_for_inference(model: nn.Module, options: Options, dtype: torch.dtype) -> None:
    """`dtype` is that of the activations."""
    if options.fold_batch_norm:
        _fold_batch_norm(model.eval())
    if options.prepack and _onednn_has(dtype):
        for layer in model.modules():
            _prepack(layer, dtype)


def _is_plain(layer: nn.Module, kind: type[Layer]) -> TypeGuard[Layer]:
    """A subclass may compute something else, and a hook may remake the weight or read the result."""
    has_hooks = layer._forward_pre_hooks or layer._forward_hooks
    return type(layer) is kind and "forward" not in vars(layer) and not has_hooks


def _fold_batch_norm(module: nn.Module) -> None:
    """A trace finds the convolutions that feed only a batch norm. The module's own code still runs."""
    if not any(type(layer) is nn.BatchNorm2d for layer in module.modules()):
        return
    try:
        graph = fx.Tracer().trace(module)
    # A user's code may raise anything when it is given no real tensors.
    except Exception:
        for child in module.children():
            _fold_batch_norm(child)
        return
    called = {node: module.get_submodule(node.target) for node in graph.nodes if node.op == "call_module"}
    calls = Counter(called.values())
    for node, conv in called.items():
        norm = called.get(next(iter(node.users))) if len(node.users) == 1 else None
        if norm is None or not _is_plain(conv, nn.Conv2d) or not _is_plain(norm, nn.BatchNorm2d):
            continue
        if norm.track_running_stats and not norm.training and calls[conv] == calls[norm] == 1:
            folded = fuse_conv_bn_eval(conv, norm)
            conv.weight, conv.bias = folded.weight, folded.bias
            norm.forward = lambda input: input  # type: ignore[method-assign]


def _onednn_has(dtype: torch.dtype) -> bool:
    if dtype == torch.bfloat16:
        return bool(_onednn._is_mkldnn_bf16_supported())
    return bool(_onednn._is_mkldnn_fp16_supported()) if dtype == torch.float16 else dtype == torch.float32


def _prepack(layer: nn.Module, dtype: torch.dtype) -> None:
    """Otherwise every pass casts the weight, and copies it into the layout that its kernel reads."""
    if _is_plain(layer, nn.Linear) and layer.weight.numel() >= _FEWEST_LINEAR_WEIGHTS:
        layer.forward = _linear(*_constants(layer, dtype))  # type: ignore[method-assign]
    elif _is_plain(layer, nn.Conv2d) and layer.padding_mode == "zeros" and isinstance(layer.padding, tuple):
        layer.forward = _convolution(layer, *_constants(layer, dtype))  # type: ignore[method-assign]


def _constants(layer: nn.Linear | nn.Conv2d, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    return layer.weight.detach().to(dtype), None if layer.bias is None else layer.bias.detach().to(dtype)


def _convolution(layer: nn.Conv2d, weight: Tensor, bias: Tensor | None) -> Callable[..., Tensor]:
    window = (layer.padding, layer.stride, layer.dilation, layer.groups)
    packed = cache(lambda shape: _onednn._reorder_convolution_weight(weight, *window, shape))
    convolve = _onednn._convolution_pointwise.default
    return lambda x: convolve(x.to(weight.dtype), packed(x.shape), bias, *window, *_NO_ACTIVATION)


def _linear(weight: Tensor, bias: Tensor | None) -> Callable[..., Tensor]:
    packed = cache(lambda shape: _onednn._reorder_linear_weight(weight, shape[:-1].numel()))
    multiply = _onednn._linear_pointwise.default
    return lambda x: multiply(x.to(weight.dtype), packed(x.shape), bias, *_NO_ACTIVATION)
