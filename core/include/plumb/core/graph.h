#pragma once

#include <string>
#include <vector>

#include "plumb/core/op.h"
#include "plumb/core/precision.h"

namespace plumb {

/// An edge of the graph. An operand that was left out has no id and is not present().
struct Value : TensorType {
  int id = -1;
  /// Set by prune() on an output that nothing reads. It still has memory, but a kernel may leave it
  /// unwritten.
  bool unread = false;
};

/// Elementwise work that fusion moved into the kernel that makes output 0, in this order.
struct Epilogue {
  /// out += addend
  Value addend{};
  /// out = out < 0 ? 0 : out
  bool relu = false;
  /// out = gate <= 0 ? 0 : out, which is the gradient of a ReLU whose result was `gate`
  Value gate{};

  bool empty() const { return !addend.present() && !relu && !gate.present(); }
};

struct Node {
  Op op;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  Epilogue epilogue{};
  /// Whether its float32 products may round their operands to TF32.
  bool tf32 = false;
  /// Whether its outputs are kept from step to step: a later node writes them anew when it updates the
  /// inputs, which are state. So it runs only when something outside the step may have changed that state.
  bool refreshes = false;

  Types input_types() const { return {inputs.begin(), inputs.end()}; }
  /// The inputs that are present, and the operands of the epilogue.
  std::vector<Value> reads() const;
  bool writes_state() const;
  /// Whether any operand or result has this element type.
  bool uses(DType dtype) const;
  double flops() const;
  std::string text() const;
};

/// A real tensor that the step reads or updates in place: a weight, a moment, a counter.
struct State {
  Value value;
  Tensor tensor;
};

/// A traced step. Nodes run in order, which is what orders reads and writes of state.
struct Graph {
  std::vector<Value> inputs;
  std::vector<State> states;
  std::vector<Node> nodes;
  std::vector<Value> outputs;
  int value_count = 0;
  Precision precision = Precision::fp32;

  Value add_value(const TensorType& type) { return {type, type.present() ? value_count++ : -1}; }
  double flops() const;
  std::string text() const;
};

}  // namespace plumb
