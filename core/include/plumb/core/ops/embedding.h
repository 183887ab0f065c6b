#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (ids [N] or [N, T], weight [vocabulary, features]) -> y [..., features]
struct Embedding {
  static constexpr std::string_view name = "embedding";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
  static std::optional<IndexInput> indices(const Types& in) { return {{0, in[1].shape[0], "token id"}}; }
};

/// (ids, dy) -> dweight
struct EmbeddingGrad {
  int64_t vocabulary;

  static constexpr std::string_view name = "embedding_grad";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  std::optional<IndexInput> indices(const Types& /*in*/) const { return {{0, vocabulary, "token id"}}; }
};

}  // namespace plumb::ops
