"""The JAX runner, with JAX's own reference LSTM in place of cuDNN's. Both read the same packed weights."""

import runpy

from jax.experimental import rnn


def _lstm(x, h_0, c_0, weights, seq_lengths, dropout, **sizes):
    unpacked = rnn.unpack_lstm_weights(weights, **sizes)
    return rnn.lstm_ref(x, h_0, c_0, *unpacked, seq_lengths, dropout=dropout, **sizes)


rnn.lstm = _lstm
runpy.run_module("plumb_harness.runners.jax", run_name="__main__")
