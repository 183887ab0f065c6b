#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (query, key, value, mask?, bias?, past?, dropout key?) -> (y, statistics).
///
/// The first three are [..., queries, width], [..., keys, width] and [..., keys, value width], with the same
/// leading axes, except that a group of neighbouring heads of the query, on the last of those axes, may share
/// one head of keys and values. The mask and the bias broadcast to the scores, [..., queries, keys].
///
/// The statistics, on one axis, are each query's logsumexp, or 0 if it sees no key. A bias can be so large
/// that it would swallow the logarithm, so with one a query has two terms: its largest score, and the rest.
///
/// The weights are dropped as Dropout would drop the scores if they were stored row-major.
struct Attention {
  enum Input : uint8_t { query, key, value, mask, bias, past, dropout_key };

  double scale;
  /// Query i sees the keys up to past + i.
  bool causal;
  double dropout;

  static Shape scores_of(const Types& in) { return in[query].shape.with(-1, in[key].shape[-2]); }

  static constexpr std::string_view name = "scaled_dot_product_attention";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  double flops(const Types& in, const Types& out) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::product; }
  static Layout layout() { return Layout::strided_rows; }
  static InputRule input(int index, const Types& in);
  bool runs_along(int input, int axis, const Types& in) const;
};

/// (Attention's inputs, its two results, dy) -> (dquery, dkey, dvalue), or (dbias).
struct AttentionGrad {
  enum Input : uint8_t { y = Attention::dropout_key + 1, statistics, dy };

  Attention forward;
  /// The bias, which must vary along the keys, has a node of its own, so that a fixed one costs no memory.
  bool of_bias;

  static constexpr std::string_view name = "attention_grad";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  double flops(const Types& in, const Types& out) const;
  std::string attributes() const;
  Rounding rounding() const { return {Rounding::product, of_bias ? 0 : 3}; }
  static Layout layout() { return Layout::strided_rows; }
  static InputRule input(int index, const Types& in);
};

}  // namespace plumb::ops
