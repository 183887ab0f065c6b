"""Keras normalises in a dozen passes over the batch, where TensorFlow has one kernel."""

from typing import Any

import keras
import tensorflow as tf


# For channels last. The moving variance is the unbiased one.
class BatchNormalization(keras.layers.BatchNormalization):
    def call(self, inputs: Any, training: bool = False) -> Any:
        x = inputs if inputs.shape.rank == 4 else tf.reshape(inputs, [-1, 1, 1, inputs.shape[-1]])
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            x,
            *(tf.cast(w, "float32") for w in (self.gamma, self.beta, self.moving_mean, self.moving_variance)),
            epsilon=self.epsilon,
            is_training=bool(training),
            exponential_avg_factor=1 - self.momentum if training else 1.0,
        )
        if training:
            self.moving_mean.assign(mean)
            self.moving_variance.assign(variance)
        return y if x is inputs else tf.reshape(y, tf.shape(inputs))
