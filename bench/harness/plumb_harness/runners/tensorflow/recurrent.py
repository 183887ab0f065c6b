"""One direction of an LSTM or a GRU, over [time, rows, features]."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from .kernels import Kernels


class Weights(NamedTuple):
    """The matrices are [in, gates], with PyTorch's order of gates."""

    weight_ih: tf.Tensor
    weight_hh: tf.Tensor
    bias_ih: tf.Tensor
    bias_hh: tf.Tensor


# From the layer's type, its input and its weights, gives every step's output or only the last.
Method = Callable[[str, tf.Tensor, Weights, bool, bool], tf.Tensor]


def choose_method(kind: str, kernels: Kernels, dtype: tf.DType) -> tuple[str, Method]:
    """The fastest that computes PyTorch's formula, and its name. GRUBlockCell resets before the product."""
    if kernels is Kernels.GPU:
        return "CudnnRNN", _cudnn
    # BlockLSTM has no bfloat16, and adds float16 up in float16.
    if kernels is Kernels.CPU and kind == "lstm" and dtype == tf.float32:
        return "BlockLSTM", _block_lstm
    return "while loop", _loop


def _zero_state(x: tf.Tensor, weights: Weights) -> tf.Tensor:
    return tf.zeros([x.shape[1], weights.weight_hh.shape[0]], x.dtype)


def _cudnn(kind: str, x: tf.Tensor, weights: Weights, every_step: bool, training: bool) -> tf.Tensor:
    """The same op and packing as in Keras's own layers. cuDNN's order of gates is PyTorch's."""
    steps, rows, _ = x.shape
    state = _zero_state(x, weights)[tf.newaxis]
    outputs, last, *_ = tf.raw_ops.CudnnRNNV3(
        input=x,
        input_h=state,
        input_c=state if kind == "lstm" else 0,
        params=tf.concat([tf.reshape(tf.transpose(tensor), [-1]) for tensor in weights], 0),
        sequence_lengths=[steps] * rows,
        rnn_mode=kind,
        is_training=training,
    )
    return outputs if every_step else tf.squeeze(last, 0)


def _block_lstm(_: str, x: tf.Tensor, weights: Weights, every_step: bool, __: bool) -> tf.Tensor:
    # BlockLSTMV2 has PyTorch's order, but the gradient registered for it assumes this op's.
    def cell_before_forget(gates: tf.Tensor) -> tf.Tensor:
        input_gate, forget_gate, cell, output_gate = tf.split(gates, 4, -1)
        return tf.concat([input_gate, cell, forget_gate, output_gate], -1)

    state = _zero_state(x, weights)
    no_peephole = tf.zeros(state.shape[1], x.dtype)
    outputs = tf.raw_ops.BlockLSTM(
        seq_len_max=x.shape[0],
        x=x,
        cs_prev=state,
        h_prev=state,
        w=cell_before_forget(tf.concat([weights.weight_ih, weights.weight_hh], 0)),
        b=cell_before_forget(weights.bias_ih + weights.bias_hh),
        wci=no_peephole,
        wcf=no_peephole,
        wco=no_peephole,
        forget_bias=0,
        cell_clip=-1,
    ).h
    return outputs if every_step else outputs[-1]


def _lstm_step(projected: tf.Tensor, weights: Weights, hidden: tf.Tensor, cell: tf.Tensor) -> list[tf.Tensor]:
    input_gate, forget_gate, candidate, output_gate = tf.split(projected + hidden @ weights.weight_hh, 4, -1)
    cell = tf.sigmoid(forget_gate) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return [tf.sigmoid(output_gate) * tf.tanh(cell), cell]


def _gru_step(projected: tf.Tensor, weights: Weights, hidden: tf.Tensor) -> list[tf.Tensor]:
    x_reset, x_keep, x_new = tf.split(projected, 3, -1)
    h_reset, h_keep, h_new = tf.split(tf.nn.bias_add(hidden @ weights.weight_hh, weights.bias_hh), 3, -1)
    candidate = tf.tanh(x_new + tf.sigmoid(x_reset + h_reset) * h_new)
    return [candidate + tf.sigmoid(x_keep + h_keep) * (hidden - candidate)]


def _loop(kind: str, x: tf.Tensor, weights: Weights, every_step: bool, _: bool) -> tf.Tensor:
    steps, rows, width = x.shape
    cell: Callable[..., list[tf.Tensor]]
    if kind == "lstm":
        cell, states, bias = _lstm_step, 2, weights.bias_ih + weights.bias_hh
    else:
        cell, states, bias = _gru_step, 1, weights.bias_ih
    # One large product for all the steps, in place of a small one in each.
    projected = tf.nn.bias_add(tf.reshape(x, [-1, width]) @ weights.weight_ih, bias)
    inputs = tf.TensorArray(x.dtype, steps).unstack(tf.reshape(projected, [steps, rows, -1]))

    def body(time: tf.Tensor, state: list[tf.Tensor], kept: list[tf.TensorArray]) -> tuple[object, ...]:
        state = cell(inputs.read(time), weights, *state)
        return time + 1, state, [outputs.write(time, state[0]) for outputs in kept]

    zeros = _zero_state(x, weights)
    kept = [tf.TensorArray(x.dtype, steps, element_shape=zeros.shape)] if every_step else []
    _, state, kept = tf.while_loop(
        lambda time, *_: time < steps, body, (0, [zeros] * states, kept), maximum_iterations=steps
    )
    return kept[0].stack() if every_step else state[0]
