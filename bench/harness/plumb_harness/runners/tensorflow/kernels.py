"""Which of TensorFlow's sets of kernels runs a model. They differ in what they offer and what they refuse."""

from enum import Enum


class Kernels(Enum):
    CPU = "CPU"
    GPU = "GPU"
    XLA = "XLA"
