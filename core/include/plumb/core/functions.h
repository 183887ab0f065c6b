#pragma once

#include <vector>

#include "plumb/core/elementwise.h"
#include "plumb/core/loss.h"
#include "plumb/core/norms.h"
#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/pooling.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/tensor.h"

// Tensor functions. Each computes what PyTorch's of that name computes, and throws InputError for wrong
// operands. A negative axis counts from the end.

namespace plumb {

Tensor softmax(const TensorArg& x, int axis);
Tensor log_softmax(const TensorArg& x, int axis);

/// Over the given axes, or over all when there are none. Integers sum to int64, and masks to float32.
Tensor sum(const TensorArg& x, const std::vector<int>& axes = {}, bool keep_axes = false);
Tensor mean(const TensorArg& x, const std::vector<int>& axes = {}, bool keep_axes = false);
/// The largest values along an axis, or NaN if there is one. The first of equal ones gets the gradient.
Tensor max(const TensorArg& x, int axis, bool keep_axis = false);
/// Their int64 places.
Tensor argmax(const TensorArg& x, int axis, bool keep_axis = false);
/// The reverse of broadcast_to.
Tensor sum_to(const TensorArg& x, const Shape& shape);

Tensor constant(const TensorType& type, double value, const CallSite& site = PLUMB_CALLER);
Tensor broadcast_to(const TensorArg& x, const Shape& shape);
Tensor reshape(const TensorArg& x, const Shape& shape);
/// One size may be -1, and is then worked out from the others.
Tensor reshape(const TensorArg& x, std::span<const int64_t> sizes);
inline Tensor reshape(const TensorArg& x, std::initializer_list<int64_t> sizes) {
  return reshape(x, std::span(sizes.begin(), sizes.size()));
}
/// Keeps axis 0.
Tensor flatten(const TensorArg& x);
Tensor unsqueeze(const TensorArg& x, int axis);
/// The axis must have size 1.
Tensor squeeze(const TensorArg& x, int axis);
Tensor permute(const TensorArg& x, const std::vector<int>& axes);
Tensor transpose(const TensorArg& x, int axis, int other_axis);
Tensor concat(const Tensors& parts, int axis, const CallSite& site = PLUMB_CALLER);
Tensor stack(const Tensors& parts, int axis, const CallSite& site = PLUMB_CALLER);
/// A negative `begin` or `end` counts from the end of the axis.
Tensor slice(const TensorArg& x, int axis, int64_t begin, int64_t end);
/// One place along an axis, which is dropped. A negative index counts from the end.
Tensor select(const TensorArg& x, int axis, int64_t index);
/// Into parts of this size, of which the last may be shorter.
Tensors split(const TensorArg& x, int64_t size, int axis = 0);
Tensors split_with_sizes(const TensorArg& x, const std::vector<int64_t>& sizes, int axis = 0);
/// Every select() along an axis.
Tensors unbind(const TensorArg& x, int axis = 0);
/// The same values, through which no gradient flows.
Tensor detach(const TensorArg& x);
/// Overwrites a real tensor, at every replay when traced. One that was made inside the step starts afresh at
/// each call.
void assign(const TensorArg& state, const Tensor& value);

/// Of matrices, or of stacks of them whose leading axes broadcast.
Tensor matmul(const TensorArg& a, const Tensor& b);
/// Over the last axis of `x`; `weight` is [out, in].
Tensor linear(const TensorArg& x, const Tensor& weight, const Tensor& bias = {});
/// On [N, C, L], with filters [K, C / groups, width].
Tensor conv1d(const TensorArg& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions1d& options = {});
Tensor conv2d(const TensorArg& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
/// `weight` is [in, out / groups, height, width].
Tensor conv_transpose2d(const TensorArg& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvOptions& options = {}, Size2 output_padding = 0);
Tensor max_pool2d(const TensorArg& x, const PoolOptions& options);
Tensor avg_pool2d(const TensorArg& x, const PoolOptions& options);
/// [N, C, H, W] to [N, C].
Tensor global_avg_pool(const TensorArg& x);

/// The state from which the next three draw. It lives on the device, so each replay draws anew.
Tensor make_generator(uint64_t seed);
Tensor dropout(const TensorArg& x, double rate, const Tensor& generator);
/// Uniform in [0, 1).
Tensor rand_like(const TensorArg& x, const Tensor& generator);
/// Standard normal.
Tensor randn_like(const TensorArg& x, const Tensor& generator);

/// [..., features], from int64 ids of any shape.
Tensor embedding(const TensorArg& ids, const Tensor& weight);

struct RecurrentWeights {
  Tensor weight_ih, weight_hh, bias_ih, bias_hh;
};
struct RecurrentResult {
  /// [N, T, hidden], zero past each row's length.
  Tensor sequence;
  /// [N, hidden], the state after each row's own last step.
  Tensor last;
};
/// One direction of one layer over [N, T, features], from a zero state. `lengths` is int64 [N], or undefined.
RecurrentResult recurrent(Cell cell, const TensorArg& x, const RecurrentWeights& weights,
                          const Tensor& lengths = {}, bool reverse = false);
/// PyTorch's (h_0, c_0) or (h_n, c_n). A GRU has no c. Given undefined, either stands for zeros.
struct RecurrentState {
  Tensor h{}, c{};
};
struct OutputAndState {
  Tensor output;
  RecurrentState state;
};
/// Like recurrent(), from a state of [N, hidden]. Gives the sequence, and the state after each row's own last
/// step.
OutputAndState recurrent_from(Cell cell, const TensorArg& x, const RecurrentState& initial,
                              const RecurrentWeights& weights, const Tensor& lengths = {},
                              bool reverse = false);

}  // namespace plumb
