#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (ids [...], weight [vocabulary, features]) -> y [..., features].
struct Embedding {
  static constexpr std::string_view name = "embedding";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::row_major; }
  static InputRule input(int index, const Types& in) {
    return index == 0 ? InputRule::indices(in[1].shape[0], "token id") : InputRule{InputRule::activation};
  }
  static bool runs_along(int input, int axis, const Types& /*in*/) { return input == 1 && axis == 0; }
};

/// (ids, dy) -> dweight
struct EmbeddingGrad {
  int64_t vocabulary;

  static constexpr std::string_view name = "embedding_grad";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::row_major; }
  InputRule input(int index, const Types& /*in*/) const {
    return index == 0 ? InputRule::indices(vocabulary, "token id") : InputRule{InputRule::as_stored};
  }
};

}  // namespace plumb::ops
