#pragma once

#include <array>

#include "attention_problem.h"
#include "cuda/code/operands.h"

namespace plumb::cuda {

/// A block computes one square of this side in a result. One that is wider takes several, each of which makes
/// the scores anew.
constexpr int attention_tile = 64;

/// What the gradient needs of each query: its statistics, and the mean of its weights' gradients under the
/// weights, which is the product of y and dy.
struct alignas(16) QueryTerms {
  float shift, rest, mean;
};

/// The operands of ops::Attention and of its gradient. Each kernel has a block for every square of its
/// results.
struct AttentionArguments {
  AttentionProblem problem;
  Buffer query, key, value, bias;
  const uint8_t* mask;
  const int64_t* past;
  const int64_t* dropout_key;
  Buffer y;
  float* statistics;

  Buffer dy{}, dquery{}, dkey{}, dvalue{}, dbias{};
  QueryTerms* terms = nullptr;
  /// Those that come first in MmaAttention's gradient. The rest are for queries.
  unsigned key_blocks = 0;
};

extern const Entry<AttentionArguments> attend;
/// It strides over the queries, and comes before the other three.
extern const Entry<AttentionArguments> attention_terms;
extern const Entry<AttentionArguments> attention_query_grad;
/// Those of the keys and the values, with squares for the wider of the two.
extern const Entry<AttentionArguments> attention_key_grad;
extern const Entry<AttentionArguments> attention_bias_grad;

/// Attention on tensor cores, for rows of one type that are whole packs of 16 bytes. A block takes
/// whole rows.
struct MmaAttention {
  /// How many of the other side's tokens a block takes at once.
  static constexpr int forward_step = 64, backward_step = 32;

  /// The block's own rows, and two steps of two operands.
  constexpr size_t shared_bytes(bool of_gradient) const {
    const size_t rows =
        of_gradient ? 2 * attention_tile + 4 * backward_step : attention_tile + 4 * forward_step;
    return rows * (most_width / Packing::of(type).width + 1) * 16;
  }

  DType type;
  int most_width;
  const Entry<AttentionArguments>* forward;
  const Entry<AttentionArguments>* gradient;
};
/// The narrowest first.
extern const std::array<MmaAttention, 5> mma_attentions;
/// It comes before the gradient, with a block for each tile of queries.
extern const Entry<AttentionArguments> find_query_terms;

}  // namespace plumb::cuda
