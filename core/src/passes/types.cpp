#include <algorithm>
#include <map>
#include <utility>

#include "plumb/core/ops/cast.h"
#include "plumb/core/plan.h"

namespace plumb {
namespace {

/// Integers and float64 are the same in every precision.
bool varies(const Value& value) { return value.dtype == DType::float32 || is_half(value.dtype); }
bool is_scalar(const Value& value) { return value.shape.count() == 1; }

std::vector<Value*> inputs_with_role(Node& node, InputRule::Role role) {
  const Types types = node.input_types();
  std::vector<Value*> found;
  for (int index = 0; index < std::ssize(types); ++index) {
    if (varies(node.inputs[index]) && node.op.input(index, types).role == role)
      found.push_back(&node.inputs[index]);
  }
  return found;
}

/// By value id: whether only products read it, perhaps through ops that move it. They round it, so doing that
/// where it is made gives the same numbers and saves a cast.
std::vector<bool> find_factors(const Graph& graph) {
  std::vector<bool> is_factor(graph.value_count, true);
  for (const Value& output : graph.outputs) {
    if (output.present()) is_factor[output.id] = false;
  }
  for (size_t place = graph.nodes.size(); place-- > 0;) {
    const Node& node = graph.nodes[place];
    const Rounding::Kind rule = node.op.rounding().kind;
    const bool rounds = rule == Rounding::product ||
                        (rule == Rounding::move && !node.writes_state() && is_factor[node.outputs[0].id]);
    const Types types = node.input_types();
    for (int index = 0; index < std::ssize(types); ++index) {
      if (types[index].present() && !(rounds && node.op.input(index, types).role == InputRule::activation))
        is_factor[node.inputs[index].id] = false;
    }
  }
  return is_factor;
}

/// Rewrites a graph node by node, by each op's Rounding.
class TypeAssigner {
 public:
  explicit TypeAssigner(Graph graph)
      : graph_(std::move(graph)),
        activation_(activation_type(graph_.precision)),
        is_factor_(find_factors(graph_)),
        facts_(graph_.value_count) {
    for (const Value& input : graph_.inputs) {
      if (input.present()) facts_[input.id] = {.dtype = input.dtype, .is_there_at_start = true};
    }
    for (const State& state : graph_.states)
      facts_[state.value.id] = {.dtype = state.value.dtype, .is_there_at_start = true};
  }

  Graph finish() && {
    for (Node& node : std::exchange(graph_.nodes, {})) add(std::move(node));
    std::vector<Value*> outputs;
    outputs.reserve(graph_.outputs.size());
    for (Value& output : graph_.outputs) outputs.push_back(&look_up(output));
    cast(outputs, DType::float32, {});
    for (auto& [to, node] : first_casts_) graph_.nodes.insert(graph_.nodes.begin(), std::move(node));
    return std::move(graph_);
  }

 private:
  struct Facts {
    DType dtype = DType::none;
    /// An input, or state that the step has not written yet.
    bool is_there_at_start = false;
    /// A loss's gradient by a 16-bit value. It is float32 until the multiplication that scales it.
    bool counts_as_rounded = false;
    /// Its casts so far.
    std::map<DType, Value> copies{};
  };

  Value& look_up(Value& value) const {
    if (value.present()) value.dtype = facts_[value.id].dtype;
    return value;
  }

  void add(Node node) {
    for (Value& input : node.inputs) look_up(input);
    cast(inputs_with_role(node, InputRule::float32), DType::float32, node.origin);
    if (const std::optional<DType> dtype = apply_rule(node)) {
      for (int index = 0; index < std::min<int64_t>(node.op.rounding().results, std::ssize(node.outputs));
           ++index) {
        if (varies(node.outputs[index])) node.outputs[index].dtype = *dtype;
      }
    }
    note_results(node);
    graph_.nodes.push_back(std::move(node));
  }

  /// Casts what the rule asks for, and returns the type of the results that it is for.
  std::optional<DType> apply_rule(Node& node) {
    if (const auto* conversion = node.op.as<ops::Cast>()) return conversion->to;
    const std::vector<Value*> activations = inputs_with_role(node, InputRule::activation);
    const Rounding rule = node.op.rounding();
    switch (rule.kind) {
      case Rounding::product:
        node.tf32 = graph_.precision == Precision::tf32;
        cast(activations, activation_, node.origin);
        return activation_;
      case Rounding::move: {
        const DType dtype = type_to_move_in(node, activations);
        cast(activations, dtype, node.origin);
        return dtype;
      }
      case Rounding::promote:
        if (!node.outputs.empty() && !is_scalar(node.outputs[0]) && are_rounded(activations))
          return activation_;
        [[fallthrough]];
      case Rounding::widen:
        if (rule.results == 1 && !node.outputs.empty() && !node.outputs[0].unread &&
            !is_scalar(node.outputs[0]) && is_factor_[node.outputs[0].id])
          return activation_;
        break;
      case Rounding::loss:
      case Rounding::none:
        break;
    }
    return std::nullopt;
  }

  DType type_to_move_in(const Node& node, const std::vector<Value*>& activations) const {
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (node.writes(input)) return node.inputs[input].dtype;
    }
    const bool is_rounded =
        std::ranges::all_of(activations, [&](const Value* value) { return value->dtype == activation_; });
    return is_rounded || is_factor_[node.outputs[0].id] ? activation_ : DType::float32;
  }

  /// As in PyTorch, a float32 tensor makes the result float32, unless it has no axes.
  bool are_rounded(const std::vector<Value*>& values) const {
    bool any = false;
    for (const Value* value : values) {
      if (value->shape.rank() == 0) continue;
      if (value->dtype != activation_ && !facts_[value->id].counts_as_rounded) return false;
      any = true;
    }
    return any;
  }

  void note_results(const Node& node) {
    for (const Value& output : node.outputs) facts_[output.id] = {output.dtype};
    if (node.op.rounding().kind == Rounding::loss && node.outputs.size() > 1)
      facts_[node.outputs[1].id].counts_as_rounded = node.inputs[0].dtype == activation_;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const Value& value = node.inputs[input];
      if (value.present() && node.writes(input)) facts_[value.id] = {value.dtype};
    }
  }

  /// Replaces the values by copies of type `to`. Whatever is there when the step begins is cast then, all by
  /// one node.
  void cast(const std::vector<Value*>& values, DType to, const Origin& origin) {
    const Node empty{ops::Cast{to}, {}, {}};
    Node here = empty;
    here.origin = origin;
    for (Value* value : values) {
      if (!varies(*value) || value->dtype == to) continue;
      if (!facts_[value->id].copies.contains(to)) {
        Node& node =
            facts_[value->id].is_there_at_start ? first_casts_.try_emplace(to, empty).first->second : here;
        node.inputs.push_back(*value);
        facts_[value->id].copies[to] = node.outputs.emplace_back(graph_.add_value({value->shape, to}));
        facts_.push_back({to});
      }
      *value = facts_[value->id].copies.at(to);
    }
    if (!here.inputs.empty()) graph_.nodes.push_back(std::move(here));
  }

  Graph graph_;
  DType activation_;
  /// These two are by value id.
  std::vector<bool> is_factor_;
  std::vector<Facts> facts_;
  std::map<DType, Node> first_casts_;
};

}  // namespace

Graph assign_types(Graph graph) { return TypeAssigner(std::move(graph)).finish(); }

}  // namespace plumb
