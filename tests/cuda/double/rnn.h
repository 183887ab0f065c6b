#pragma once

#include "plumb/core/shape.h"

namespace plumb::test::gpu {

/// The arithmetic behind the double's RNN calls, on raw device memory. Sequences are [time, row, value].
///
/// A weight's id is cuDNN's linLayerID: the gates of the input, then those of the state, in the order input,
/// forget, new, output for an LSTM and reset, update, new for a GRU.
struct Rnn {
  bool is_lstm;
  DType type;
  bool tf32;
  int64_t features, hidden;
  /// Unused values after each matrix and bias in the weight space, where the matrices come first.
  int64_t gap;
  /// The relative error of the forward pass's tanh.
  double tanh_error;
  int64_t time = 0, rows = 0;

  int gates() const { return is_lstm ? 4 : 3; }
  int64_t tokens() const { return time * rows; }
  size_t bytes(int64_t values) const { return values * size_of(type); }

  int64_t columns(int id) const { return id < gates() ? features : hidden; }
  int64_t matrix_offset(int id) const {
    return id == 0 ? 0 : matrix_offset(id - 1) + hidden * columns(id - 1) + gap;
  }
  int64_t bias_offset(int id) const { return matrix_offset(2 * gates()) + id * (hidden + gap); }
  size_t weight_bytes() const { return bytes(bias_offset(2 * gates())); }
  size_t reserve_bytes() const;

  /// [row, hidden] each. A null one is read as zeros, and not written. A GRU ignores c.
  template <class Void>
  struct States {
    Void* h;
    Void* c;
  };
  using Given = States<const void>;
  using Wanted = States<void>;

  /// `reserve` may be null.
  void forward(const void* weights, const void* x, Given initial, void* y, Wanted last, void* reserve) const;
  /// These two refuse a reserve that is not as the call before them left it.
  void backward_data(const void* weights, Given initial, const void* y, const void* dy, Given d_last,
                     void* dx, Wanted d_initial, void* reserve) const;
  void backward_weights(const void* x, const void* hx, const void* y, void* d_weights,
                        const void* reserve) const;
};

}  // namespace plumb::test::gpu
