#pragma once

#include <unordered_map>

#include "plumb/core/graph.h"

namespace plumb {

/// While it lives, this thread's ops add nodes to its graph.
class Trace {
 public:
  Trace();
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Null outside a trace.
  static Trace* current();

  /// A real tensor becomes state the first time it is seen.
  Value value_of(const Tensor& tensor);
  Tensor tensor_of(const Value& value) const;
  Tensors tensors_of(const std::vector<Value>& values) const;
  Tensors add_node(const Op& op, const Tensors& inputs, const Types& outputs);

  Graph graph;

 private:
  uint64_t id_;
  std::unordered_map<const Storage*, Value> states_;
};

}  // namespace plumb
