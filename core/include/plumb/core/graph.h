#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plumb/core/op.h"
#include "plumb/core/precision.h"

namespace plumb {

/// Where a value lies in a buffer, all in values.
struct View {
  Shape::Index strides{};
  int64_t offset = 0;
  int64_t buffer_count = 0;

  bool operator==(const View&) const = default;
};

/// An edge of the graph. An operand that was left out has no id and is not present().
struct Value : TensorType {
  /// The distance in memory between neighbours along each axis. That of an axis of size 1 means nothing.
  Shape::Index strides() const { return view ? view->strides : shape.strides(); }
  /// The same along the axes of `larger`, with 0 on those over which it is repeated.
  Shape::Index strides_within(const Shape& larger) const { return shape.strides_within(larger, strides()); }
  /// Of its first value in the buffer. A kernel's Operands already include it, but alignment depends on it.
  int64_t offset() const { return view ? view->offset : 0; }
  /// Whether it has this shape and these strides.
  bool lies_as(const Shape& other, const Shape::Index& other_strides) const;
  bool lies_as(const Value& other) const { return lies_as(other.shape, other.strides()); }
  /// Its first value, given the start of its buffer.
  void* within(void* buffer) const;
  /// The type of a Tensor that can hold its buffer.
  TensorType buffer() const { return view ? TensorType{{view->buffer_count}, dtype} : TensorType(*this); }
  /// Such as "<8 + 24, 1>", for an offset of 8 and those strides. Empty if it has no view.
  std::string view_text() const;

  /// Of its buffer. After assign_layouts(), values of different shapes may share one.
  int id = -1;
  /// Set by prune() on an output that nothing reads. It still has memory, but a kernel may leave it
  /// unwritten.
  bool unread = false;
  /// Set by assign_layouts(), unless it fills its buffer as a Tensor of its shape would.
  std::optional<View> view{};
};

/// An elementwise function that fusion moved into the kernel that makes a node's output 0.
struct EpilogueStep {
  /// The operand that is the result so far.
  static constexpr int result = -1;

  /// An ops::Function's name.
  std::string_view function;
  /// Each is `result`, or a place among the node's inputs.
  std::vector<int> operands;
};
using Epilogue = std::vector<EpilogueStep>;

/// The part of the user's model that a node computes.
struct Origin {
  /// The module's path, such as "blocks.0.attention". Empty outside any module.
  std::string module{};
  bool is_gradient = false;

  /// Such as " in fc1" or " in fc1's gradient", to follow a node's text. Empty if there is nothing to say.
  std::string text() const;
};

struct Node {
  Op op;
  /// The op's own, and then those of the epilogue.
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  Epilogue epilogue{};
  /// Whether its float32 products may round their operands to TF32.
  bool tf32 = false;
  /// Whether its outputs are kept from step to step: a later node writes them anew when it updates the
  /// inputs, which are state. So it runs only when something outside the step may have changed that state.
  bool refreshes = false;
  Origin origin{};

  /// How many inputs are the op's.
  int own_inputs() const;
  /// Of those.
  Types input_types() const { return {inputs.begin(), inputs.begin() + own_inputs()}; }
  /// These two say of any input what the op says of its own.
  InputRule rule_for(int input) const;
  bool writes(int input) const { return input < own_inputs() && op.writes(input); }
  /// The inputs that are present.
  std::vector<Value> reads() const;
  bool writes_state() const;
  /// Whether any operand or result has this element type.
  bool uses(DType dtype) const;
  double flops() const;
  /// Such as " +add(_, %3) +relu(_)", where name(place) stands for an input.
  std::string epilogue_text(const std::function<std::string(int)>& name) const;
  std::string text() const;
};

/// A real tensor that the step reads or updates in place: a weight, a moment, a counter.
struct State {
  Value value;
  Tensor tensor;
};

/// A value that watch() hands to the user after each run.
struct Watch {
  Value value;
  std::function<void(const Tensor&)> observer;
};

/// A traced step. Nodes run in order, which is what orders reads and writes of state.
struct Graph {
  std::vector<Value> inputs;
  std::vector<State> states;
  std::vector<Node> nodes;
  std::vector<Value> outputs;
  /// Planning appends their values to the outputs.
  std::vector<Watch> watches{};
  int value_count = 0;
  Precision precision = Precision::fp32;

  Value add_value(const TensorType& type) { return {type, type.present() ? value_count++ : -1}; }
  double flops() const;
  std::string text() const;
};

}  // namespace plumb
