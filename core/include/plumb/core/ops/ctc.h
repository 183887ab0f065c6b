#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (log_probs [N, T, classes], int64 targets [N, S], input_lengths [N] and target_lengths [N]) -> (each row's
/// loss [N], its gradient by the logits that log_probs were made of)
///
/// A length or a counted label that is out of range makes the row's loss, and all its gradient, NaN.
struct Ctc {
  int64_t blank;
  bool zero_infinity;

  enum Input : uint8_t { log_probs, targets, input_lengths, target_lengths };

  static constexpr std::string_view name = "ctc";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static Tensors gradient(const Backward& backward);
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::row_major; }
  static InputRule input(int index, const Types& in);
};

}  // namespace plumb::ops
