#pragma once

#include "graph/functions.h"
#include "plumb/models/imported.h"

// What a graph file holds.

namespace plumb::graph {

struct StoredTensor {
  enum Role : uint8_t { parameter, buffer, constant };

  std::vector<std::string> names;
  Role role;
  TensorType type;
};

struct Node {
  /// A row of functions().
  const Functions::value_type* op;
  Json arguments;
  std::vector<std::string> results;
  std::string module;
  /// Set by check().
  bool needs_target = false;

  /// Makes the call. Throws InputError if it gives another number of results.
  Tensors call(Frame& frame) const;
};

struct Pass {
  std::string_view name;
  std::vector<Node> nodes;
  std::string output, loss;

  /// How a message refers to a node.
  std::string label(const Node& node) const;
};

struct Program {
  std::vector<StoredTensor> tensors;
  Pass train, eval;
};

/// How nodes refer to an input or the target.
inline std::string given_name(const std::string& name) { return "$" + name; }

/// Traces each node, on tensors that have no values. It fills in the rest of `program`, and of the summary,
/// which must have its format.
void check(Program& program, ImportedModel& model);

}  // namespace plumb::graph
