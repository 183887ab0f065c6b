"""With AVX2, oneDNN leaves the weights' gradient to its reference kernel on a map lower than the kernel."""

from typing import Any

import keras
from keras import ops


class Conv2D(keras.layers.Conv2D):
    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        if self.padding == "valid" or inputs.shape[1] >= self.kernel_size[0]:
            return super().convolution_op(inputs, kernel)
        sides = []
        for size, taps, step, apart in zip(
            inputs.shape[1:3], self.kernel_size, self.strides, self.dilation_rate, strict=True
        ):
            both = max((taps - 1) * apart - (size - 1) % step, 0)
            sides.append((both // 2, both - both // 2))
        padded = ops.pad(inputs, [(0, 0), *sides, (0, 0)])
        return ops.conv(padded, kernel, self.strides, "valid", dilation_rate=self.dilation_rate)
