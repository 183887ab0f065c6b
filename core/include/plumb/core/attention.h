#pragma once

#include <optional>

#include "plumb/core/elementwise.h"

namespace plumb {

struct AttentionOptions {
  /// Boolean: true where a query may attend to a key. It broadcasts to [..., queries, keys].
  Tensor mask{};
  /// Query i sees keys 0 to i. It may be combined with a mask or a bias.
  bool is_causal = false;
  /// Of the weights. It needs the generator.
  double dropout = 0;
  Tensor generator{};
  /// Added to the scaled scores, as PyTorch's floating-point `attn_mask` is. It broadcasts as a mask does,
  /// and has a gradient.
  Tensor bias{};
  /// Of the scores. Left out, it is 1 / sqrt(width).
  std::optional<double> scale{};
  /// For a cache of keys and values: how many of them come before the first query. It is int64, with one
  /// value, or one for each place on the first axis. Query i then sees keys 0 to past + i, with or without
  /// `is_causal`. No later key or value is read, so the cost follows the length so far.
  Tensor past{};
};

/// From [..., queries, width], [..., keys, width] and [..., keys, any width], whose leading axes broadcast.
/// Keys and values may also have fewer heads, on the third axis from the end, if their number divides the
/// query's: PyTorch's `enable_gqa`. A query with no key gets zeros. The scores are never stored.
Tensor scaled_dot_product_attention(const TensorArg& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace plumb
