#pragma once

#include "plumb/core/tensor.h"

// Attention, and the masks that it takes. As in functions.h, a mask is floating-point 1 or 0.

namespace plumb {

/// Integers as float32, which is exact up to 2^24, and anything else as it is. Comparisons call it.
Tensor as_float(const TensorArg& x);
/// float32 [count]: 0, 1, 2 and so on.
Tensor arange(int64_t count, const CallSite& site = PLUMB_CALLER);
Tensor eq(const TensorArg& a, const Tensor& b);
Tensor ne(const TensorArg& a, const Tensor& b);
Tensor eq(const TensorArg& a, double b);
Tensor ne(const TensorArg& a, double b);
/// Zero above the diagonal of the last two axes.
Tensor tril(const TensorArg& x);

struct AttentionOptions {
  /// 1 where a query may attend to a key. It broadcasts to [..., queries, keys].
  Tensor mask{};
  bool is_causal = false;
  /// Of the weights. It needs the generator.
  double dropout = 0;
  Tensor generator{};
};

/// From [..., queries, width], [..., keys, width] and [..., keys, any width]. A query with no key gets zeros.
Tensor scaled_dot_product_attention(const TensorArg& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace plumb
