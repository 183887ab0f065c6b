#include <algorithm>
#include <map>
#include <utility>

#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/collective.h"
#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/embedding.h"
#include "plumb/core/ops/loss.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/pooling.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/plan.h"

namespace plumb {
namespace {

using namespace ops;

bool is_product(const Op& op) {
  return op.is<MatMul, BatchedMatMul, Conv2d, Conv2dGradInput, Conv2dGradWeight, Recurrent, RecurrentGrad>();
}
bool is_movement(const Op& op) { return op.is<Reshape, Broadcast, Permute, Concat, Slice>(); }
bool is_loss(const Op& op) { return op.is<CrossEntropy, MeanSquaredError>(); }

/// Whether the first result is an activation when the operands are.
bool passes_activations_on(const Op& op) {
  return op.is<Unary, Binary, Dropout, MaxPool, MaxPoolGrad, AvgPool, AvgPoolGrad, BatchNorm, BatchNormGrad,
               LayerNorm, LayerNormGrad>();
}

/// The leading operands, as against weights, statistics and targets.
std::span<Value> activations_of(Node& node) {
  const std::span<Value> all = node.inputs;
  if (node.op.is<BatchNorm, LayerNorm, SumTo>() || is_loss(node.op)) return all.first(1);
  if (node.op.is<BatchNormGrad, LayerNormGrad, EmbeddingGrad>()) return all.first(2);
  return passes_activations_on(node.op) || is_movement(node.op) ? all : all.first(0);
}

/// Integers and float64 are the same in every precision.
bool varies(const Value& value) { return value.dtype == DType::float32 || is_half(value.dtype); }
bool is_scalar(const Value& value) { return value.shape.count() == 1; }

/// Rewrites a graph node by node. A result is float32 unless a rule says otherwise.
class TypeAssigner {
 public:
  explicit TypeAssigner(Graph graph)
      : graph_(std::move(graph)), activation_(activation_type(graph_.precision)), facts_(graph_.value_count) {
    for (const Value& input : graph_.inputs) {
      if (input.present()) facts_[input.id] = {input.dtype, Origin::input};
    }
    for (const State& state : graph_.states) facts_[state.value.id] = {state.value.dtype, Origin::state};
  }

  Graph finish() && {
    for (Node& node : std::exchange(graph_.nodes, {})) add(std::move(node));
    for (Value& output : graph_.outputs) look_up(output);
    cast(graph_.outputs, DType::float32);
    for (auto& [to, node] : first_casts_) graph_.nodes.insert(graph_.nodes.begin(), std::move(node));
    return std::move(graph_);
  }

 private:
  /// `state` is state that the step has not written yet.
  enum class Origin : uint8_t { node, input, state, loss_gradient };
  struct Facts {
    DType dtype = DType::none;
    Origin origin = Origin::node;
    /// Its casts so far.
    std::map<DType, Value> copies{};
  };

  void look_up(Value& value) const {
    if (value.present()) value.dtype = facts_[value.id].dtype;
  }

  void add(Node node) {
    for (Value& input : node.inputs) look_up(input);
    for (Value& value : activations_of(node)) {
      if (is_half(activation_) && varies(value) && !is_scalar(value) &&
          facts_[value.id].origin == Origin::input)
        cast({&value, 1}, activation_);
    }
    apply_rule(node);

    for (const Value& output : node.outputs) facts_[output.id] = {output.dtype};
    if (is_loss(node.op)) facts_[node.outputs[1].id].origin = Origin::loss_gradient;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const Value& value = node.inputs[input];
      if (value.present() && node.op.writes(input)) facts_[value.id] = {value.dtype};
    }
    graph_.nodes.push_back(std::move(node));
  }

  void apply_rule(Node& node) {
    const auto set_results = [&](size_t count, DType dtype) {
      for (Value& output : std::span(node.outputs).first(count)) {
        if (varies(output)) output.dtype = dtype;
      }
    };
    if (is_product(node.op)) {
      node.tf32 = graph_.precision == Precision::tf32;
      const std::span<Value> operands = node.inputs;
      const bool reads_reserve = node.op.is<RecurrentGrad>();
      cast(operands.first(reads_reserve ? size_t{Recurrence::reserve} : operands.size()), activation_);
      if (reads_reserve) cast(operands.subspan(Recurrence::d_sequence), activation_);
      set_results(node.op.is<Recurrent>() ? Recurrent::private_output : node.outputs.size(), activation_);
    } else if (is_movement(node.op)) {
      const auto has_activation_type = [&](const Value& value) { return value.dtype == activation_; };
      const DType dtype =
          std::ranges::any_of(node.inputs, has_activation_type) ? activation_ : DType::float32;
      cast(node.inputs, dtype);
      set_results(1, dtype);
    } else if (node.op.is<Assign>()) {
      cast(node.inputs, node.inputs[0].dtype);
    } else if (node.op.is<StartSum>()) {
      cast(node.inputs, DType::float32);
    } else if (const auto* conversion = node.op.as<Cast>()) {
      set_results(node.outputs.size(), conversion->to);
    } else if (node.op.is<Embedding>() || (passes_activations_on(node.op) && reads_only_activations(node))) {
      set_results(1, activation_);
    }
  }

  /// As in PyTorch, a float32 tensor makes the result float32, and a scalar does not. A loss's gradient
  /// counts as an activation, so it is rounded by the multiplication that scales it.
  bool reads_only_activations(Node& node) const {
    return !is_scalar(node.outputs[0]) && std::ranges::all_of(activations_of(node), [&](const Value& value) {
      return !varies(value) || is_scalar(value) || value.dtype == activation_ ||
             facts_[value.id].origin == Origin::loss_gradient;
    });
  }

  /// Replaces the values by copies of type `to`. Whatever is there when the step begins is cast then, all by
  /// one node.
  void cast(std::span<Value> values, DType to) {
    const Node empty{Cast{to}, {}, {}};
    Node here = empty;
    for (Value& value : values) {
      if (!varies(value) || value.dtype == to) continue;
      const Origin origin = facts_[value.id].origin;
      if (!facts_[value.id].copies.contains(to)) {
        const bool at_start = origin == Origin::input || origin == Origin::state;
        Node& node = at_start ? first_casts_.try_emplace(to, empty).first->second : here;
        node.inputs.push_back(value);
        facts_[value.id].copies[to] = node.outputs.emplace_back(graph_.add_value({value.shape, to}));
        facts_.push_back({to});
      }
      value = facts_[value.id].copies.at(to);
    }
    if (!here.inputs.empty()) graph_.nodes.push_back(std::move(here));
  }

  Graph graph_;
  DType activation_;
  /// By value id.
  std::vector<Facts> facts_;
  std::map<DType, Node> first_casts_;
};

}  // namespace

Graph assign_types(Graph graph) { return TypeAssigner(std::move(graph)).finish(); }

}  // namespace plumb
