#pragma once

#include "attention_problem.h"
#include "cuda/code/operands.h"

namespace plumb::cuda {

/// A block computes one square of this side in a result. One that is wider takes several, each of which makes
/// the scores anew.
constexpr int attention_tile = 64;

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
  /// For each query, the mean of its weights' gradients under the weights, which is the product of y and dy.
  float* means = nullptr;
};

extern const Entry<AttentionArguments> attend;
/// It strides over the queries, and comes before the other three.
extern const Entry<AttentionArguments> attention_means;
extern const Entry<AttentionArguments> attention_query_grad;
/// Those of the keys and the values, with squares for the wider of the two.
extern const Entry<AttentionArguments> attention_key_grad;
extern const Entry<AttentionArguments> attention_bias_grad;

}  // namespace plumb::cuda
