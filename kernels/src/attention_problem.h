#pragma once

#include <cstdint>

namespace plumb {

struct Node;

/// The sizes and strides of a node of ops::Attention or its gradient, as plain data for every device's
/// kernels. A head is one place on all the leading axes of the query, numbered in PyTorch's order.
struct AttentionProblem {
  static constexpr int axes = 4;

  /// Each is 0 on an axis of size 1, and so over which the operand is repeated.
  struct Strides {
    int64_t leading[axes];
    int64_t row, column;
    /// How many neighbouring heads share a matrix.
    int64_t group = 1;
  };

  static AttentionProblem of(const Node& node);

  /// Where a head's matrix starts in an operand.
  constexpr int64_t start(const Strides& strides, int64_t head) const {
    int64_t offset = 0;
    for (int axis = axes - 1; axis >= 0; head /= leading[axis--])
      offset += head % leading[axis] / (axis == axes - 1 ? strides.group : 1) * strides.leading[axis];
    return offset;
  }

  /// How many keys a head's first query sees, if attention is causal. A bad count stays within the keys.
  constexpr int64_t first_seen(const int64_t* pasts, int64_t head) const {
    if (!causal) return keys;
    const int64_t before = pasts != nullptr ? pasts[head / heads_per_row * past_stride] : 0;
    return (before < 0 ? 0 : before > keys ? keys : before) + 1;
  }
  constexpr int64_t seen(int64_t first_seen, int64_t query_index) const {
    return first_seen + query_index < keys ? first_seen + query_index : keys;
  }

  /// Of a score among all of them, which is what dropout hashes.
  constexpr uint64_t place(int64_t head, int64_t query_index, int64_t key_index) const {
    return (head * queries + query_index) * keys + key_index;
  }

  /// Head number `repeat` of those to which the bias's matrix number `matrix` is added.
  constexpr int64_t head_under_bias(int64_t matrix, int64_t repeat) const {
    int64_t head = 0;
    int64_t step = 1;
    for (int axis = axes - 1; axis >= 0; step *= leading[axis--]) {
      const bool is_own = bias_leading[axis] > 1;
      head += (is_own ? matrix : repeat) % leading[axis] * step;
      matrix /= is_own ? leading[axis] : 1;
      repeat /= is_own ? 1 : leading[axis];
    }
    return head;
  }

  /// With ones in front.
  int64_t leading[axes], bias_leading[axes];
  int64_t heads, queries, keys, width, value_width;
  int64_t bias_matrices, bias_rows;
  int64_t heads_per_row, past_stride;
  bool causal;
  float scale;
  /// A weight is multiplied by `kept_scale` if its bits reach the threshold, and otherwise by 0.
  uint32_t threshold;
  float kept_scale;
  int64_t dropout_key_stride;
  /// Whether the statistics are two terms.
  bool has_bias;

  Strides query, key, value, mask, bias, y, statistics;
  Strides dy, dquery, dkey, dvalue, dbias;
};

}  // namespace plumb
