"""On a CPU, Keras runs a loop of small ops, where TensorFlow has one kernel for the whole sequence."""

from typing import Any

import keras
import tensorflow as tf


def _cell_before_forget(gates: tf.Tensor) -> tf.Tensor:
    input_gate, forget_gate, cell, output_gate = tf.split(gates, 4, -1)
    return tf.concat([input_gate, cell, forget_gate, output_gate], -1)


# For the default activations and bias, with no mask and no dropout inside the layer, and without XLA.
@keras.saving.register_keras_serializable("tensorflow")
class LSTM(keras.layers.LSTM):
    def inner_loop(self, sequences: Any, initial_state: Any, mask: Any, training: bool = False) -> Any:
        if self.compute_dtype != "float32":
            return super().inner_loop(sequences, initial_state, mask, training)
        x = tf.transpose(sequences[:, ::-1] if self.go_backwards else sequences, (1, 0, 2))
        no_peepholes = dict.fromkeys(("wci", "wcf", "wco"), tf.zeros(self.units))
        steps = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.shape(x, tf.int64)[0],
            x=x,
            h_prev=initial_state[0],
            cs_prev=initial_state[1],
            w=_cell_before_forget(tf.concat([self.cell.kernel, self.cell.recurrent_kernel], 0)),
            b=_cell_before_forget(self.cell.bias),
            forget_bias=0,
            cell_clip=-1,
            **no_peepholes,
        )
        last = steps.h[-1]
        return last, tf.transpose(steps.h, (1, 0, 2)), [last, steps.cs[-1]]
