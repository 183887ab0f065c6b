#pragma once

#include <cstdint>

namespace plumb {

struct Node;
struct Operands;

/// A node of ops::Ctc, as plain data that a GPU's kernel can take too.
struct CtcProblem {
  /// With no operands yet.
  static CtcProblem of(const Node& node);
  CtcProblem with(const Operands& at) const;

  /// Of the table that one row needs.
  constexpr int64_t table_values() const { return (time + 2) * (2 * most_labels + 1); }

  int64_t rows, time, classes, most_labels, blank;
  bool zero_infinity, needs_gradient;
  const float* log_probs = nullptr;
  const int64_t* targets = nullptr;
  const int64_t* input_lengths = nullptr;
  const int64_t* target_lengths = nullptr;
  float* losses = nullptr;
  float* gradient = nullptr;
};

}  // namespace plumb
