"""Plumb's dropout masks, drawn again in NumPy so that PyTorch can drop the same values."""

import itertools

import numpy as np
import torch
from torch import nn


def random_at(seed, index):
    bits = (seed + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB % 2**64
    return bits ^ (bits >> 31)


def scramble(bits):
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def kept(key, shape, rate):
    """The mask follows the offset in memory, where images are channels-last."""
    offsets = np.arange(np.prod(shape), dtype=np.uint32)
    bits = scramble(scramble(offsets + np.uint32(key % 2**32)) ^ np.uint32(key >> 32))
    mask = torch.from_numpy(bits >= int(rate * 0xFFFFFFFF))
    if len(shape) == 4:
        rows, channels, height, width = shape
        return mask.reshape(rows, height, width, channels).permute(0, 3, 1, 2)
    return mask.reshape(shape)


def use_plumb_masks(model, seed):
    """For a model in training mode."""

    def dropout(rate, layer_seed):
        keys = (random_at(layer_seed, step) for step in itertools.count())
        return lambda x: x * kept(next(keys), tuple(x.shape), rate) / (1 - rate)

    for k, layer in enumerate(module for module in model.modules() if isinstance(module, nn.Dropout)):
        layer.forward = dropout(layer.p, random_at(seed, k))
