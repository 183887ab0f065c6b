#pragma once

#include <vector>

#include "plumb/core/graph.h"

namespace plumb {

/// The range that one of a node's inputs must lie in.
struct IndexCheck {
  /// One for each input whose role is `index`.
  static std::vector<IndexCheck> of(const Node& node);

  /// Throws InputError, naming the first value that is out of range. `values` is the input's first, on the
  /// host.
  void operator()(const void* values) const;

  size_t input;
  Value value;
  InputRule rule;
  std::string_view op;
  Origin origin;
};

}  // namespace plumb
