"""From the arguments of PyTorch's functions to Plumb's.

A parameter that is missing here is an option that Plumb does not offer.
"""

import torch

from parity.calling import needs

FLOAT32_EPS = torch.finfo(torch.float32).eps
DTYPES = {torch.float32: "float32", torch.int64: "int64", torch.bool: "bool"}


def axis(x, dim):
    needs(x.dim() > 0, "an axis of a scalar")
    needs(dim is not None, "no axis")
    return dim


def listed(value):
    return list(value) if isinstance(value, list | tuple) else [value]


def axes(x, dim):
    return [] if dim in (None, ()) else listed(axis(x, dim))


def pair(value):
    needs(not isinstance(value, str), "padding by name")
    return None if value in (None, ()) else (listed(value) * 2)[:2]


def ranked(x, *ranks):
    needs(x.dim() in ranks, "another rank")
    return x


def along(x, dim, *rest):
    return x, axis(x, dim), *rest


def over_one_axis(x, dim=None, keepdim=False):
    return x, axis(x, dim), keepdim


def over_axes(x, dim=None, keepdim=False):
    return x, axes(x, dim), keepdim


def variance(x, dim=None, unbiased=True, keepdim=False, correction=None):
    return x, axes(x, dim), [int(unbiased) if correction is None else correction, keepdim]


def top(x, k, dim=-1, largest=True, in_order=True):
    needs(in_order, "no order")
    return x, k, axis(x, dim), [largest]


def sliced(x, dim=0, start=0, end=None, step=1):
    needs(step == 1, "a step")
    return x, dim, start, x.shape[dim] if end is None else end


def squeezed(x, dim=None):
    needs(x.shape[axis(x, dim)] == 1, "an axis that is not of size 1")
    return x, dim


def padded(x, sizes, mode="constant", value=0):
    return x, sizes, [mode, value]


def leaky_relu(x, negative_slope=0.01):
    return x, negative_slope


def clamp(x, min_val=-1, max_val=1):
    return x, min_val, max_val


def masked_fill(x, chosen, value):
    needs(isinstance(value, int | float), "a tensor in place of a number")
    return x, chosen, value


def typed(value, dtype):
    return value, DTYPES[dtype]


def filled(x, value):
    return x.shape, DTYPES[x.dtype], value


def split(x, sizes, dim=0):
    return x, sizes, dim


def rolled(x, shifts, dims):
    return x, listed(shifts), axes(x, dims)


def index_copy(state, dim, index, x):
    return state.requires_grad_(False), axis(state, dim), index, x


def linear(x, weight, bias=None):
    return x, ranked(weight, 2), bias


def one_hot(labels, num_classes):
    needs(num_classes > 0, "a shape that follows from the values")
    return labels, num_classes


def matmul(a, b):
    needs(min(a.dim(), b.dim()) >= 2, "another rank")
    return a, b


def conv1d(x, w, b=None, stride=1, padding=0, dilation=1, groups=1):
    return ranked(x, 3), w, b, [*(pair(size)[0] for size in (stride, padding, dilation)), groups]


def conv2d(x, w, b=None, stride=1, padding=0, dilation=1, groups=1):
    return ranked(x, 4), w, b, [pair(stride), pair(padding), pair(dilation), groups]


def conv_transpose2d(x, w, b=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    return *conv2d(x, w, b, stride, padding, dilation, groups), pair(output_padding)


def avg_pool2d(x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor=None):
    needs(divisor is None, "a divisor")
    return ranked(x, 4), [pair(kernel_size), pair(stride), pair(padding), ceil_mode, count_include_pad]


def max_pool2d(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False):
    needs(pair(dilation) == [1, 1], "dilation")
    needs(not return_indices, "the indices")
    return avg_pool2d(x, kernel_size, stride, padding, ceil_mode)


def adaptive_pool(x, size, return_indices=False):
    needs(not return_indices, "the indices")
    return ranked(x, 4), [wanted or own for wanted, own in zip(pair(size), x.shape[2:], strict=True)]


def interpolate(
    x, size=None, scale_factor=None, mode="nearest", align_corners=None, recompute_scale_factor=False
):
    needs(not recompute_scale_factor, "another option")
    options = [pair(size), pair(scale_factor), mode, bool(align_corners)]
    return ranked(x, 4), options


def batch_norm(x, mean, var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5):
    needs(all(part is not None for part in (mean, var, weight, bias)), "no statistics or no parameters")
    needs(0 <= momentum <= 1 and eps >= 0, "a momentum or an eps out of range")
    return ranked(x, 2, 4), weight, bias, mean, var, [training, momentum, eps]


def layer_norm(x, shape, weight=None, bias=None, eps=1e-5):
    needs(len(shape) == 1 or weight is not None or bias is not None, "several axes and no parameters")
    needs(eps >= 0, "a negative eps")
    return x, weight, bias, eps


def rms_norm(x, shape, weight=None, eps=FLOAT32_EPS):
    return *layer_norm(x, shape, weight, None, eps)[:2], eps


def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    needs(eps >= 0, "a negative eps")
    return x, groups, weight, bias, eps


def cross_entropy(x, labels, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0.0):
    needs(not labels.is_floating_point(), "probabilities as labels")
    return x, labels, [weight, ignore_index, reduction, label_smoothing]


def local_response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0):
    return x, size, [alpha, beta, k]


def ctc_loss(x, targets, input_lengths, target_lengths, blank=0, reduction="mean", zero_infinity=False):
    needs(isinstance(input_lengths, torch.Tensor), "lengths in lists")
    return ranked(x, 3), ranked(targets, 2), input_lengths, target_lengths, [blank, reduction, zero_infinity]


def mean_loss(x, target, reduction="mean"):
    needs(reduction == "mean", "another reduction")
    needs(x.shape == target.shape, "shapes that differ")
    return x, target


def attention(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    needs(dropout_p == 0, "PyTorch's random numbers")
    is_bias = attn_mask is not None and attn_mask.is_floating_point()
    mask, bias = (None, attn_mask) if is_bias else (attn_mask, None)
    return q, k, v, [mask, is_causal, bias, scale]


def gelu(form, x, approximate="none"):
    needs(approximate == form, "the other function's sample")
    return (x,)


def sized(x, *sizes):
    return x, listed(sizes[0]) if len(sizes) == 1 else sizes
