#include "cpu/tuned/rewrites.h"

#include <algorithm>

#include "cpu/tuned/early_updates.h"
#include "cpu/tuned/pooled_convolutions.h"
#include "fused_ops.h"
#include "plumb/core/flow.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/plan.h"
#include "rotaries.h"

// A node that is replaced is left with an output that nothing reads, for prune() to drop.

namespace plumb::cpu::tuned {
namespace {

/// Takes the elementwise node that makes a node's first operand into that node.
class PrologueFolder {
 public:
  explicit PrologueFolder(Graph& graph) : graph_(graph), flow_(graph), last_writes_(graph.value_count, -1) {}

  void run() {
    for (int place = 0; place < std::ssize(graph_.nodes); ++place) {
      Node& node = graph_.nodes[place];
      if (node.op.is<ops::BatchNormGrad>()) fold_into_norm(node);
      if (node.op.is<ops::SumTo>()) fold_into_sum(node);
      for (int input = 0; input < std::ssize(node.inputs); ++input) {
        if (node.inputs[input].present() && node.writes(input)) last_writes_[node.inputs[input].id] = place;
      }
    }
  }

 private:
  bool is_written_after(const Value& value, int place) const { return last_writes_[value.id] > place; }

  /// The chain that makes the node's first operand for it alone, if that could as well run now.
  const Node* prologue_of(const Node& node) const {
    const Value& operand = node.inputs[0];
    const Node* maker = flow_.sole_source(graph_, operand);
    const auto* op = maker != nullptr ? maker->op.as<ops::Elementwise>() : nullptr;
    if (op == nullptr || op->is_integer() || maker->uses(DType::float64)) return nullptr;
    const auto has_changed = [&](const Value& input) {
      return is_written_after(input, flow_.maker[operand.id]);
    };
    return std::ranges::any_of(maker->inputs, has_changed) ? nullptr : maker;
  }

  /// An activation's gradient needs the norm's result. Working that out again means that it is never stored.
  void fold_into_norm(Node& node) const {
    const Node* chain = node.own_inputs() == ops::BatchNormGrad::mean_dweight ? prologue_of(node) : nullptr;
    const int forward = flow_.maker[node.inputs[3].id];
    if (chain == nullptr || forward == Flow::outside) return;
    const Node& norm = graph_.nodes[forward];
    if (!norm.op.is<ops::BatchNorm>() || !norm.epilogue.empty()) return;
    const int result = norm.outputs[0].id;
    const auto has_changed = [&](const Value& input) { return is_written_after(input, forward); };
    if (std::ranges::count(chain->inputs, result, &Value::id) == 0 ||
        std::ranges::any_of(std::span(norm.inputs).first(3), has_changed))
      return;

    ops::ChainedBatchNormGrad fused{*node.op.as<ops::BatchNormGrad>(), steps_of(*chain)};
    // A comparison, or a clamp's gradient, may ask whether the result equals one that was stored and rounded.
    const auto compares = [](const EpilogueStep& step) {
      const ops::Function& function = ops::Function::named(step.function);
      return function.result == ops::Function::mask || function.steep == ops::Function::later;
    };
    if (std::ranges::any_of(fused.steps, compares)) return;
    std::vector<Value> operands;
    for (EpilogueStep& step : fused.steps) {
      for (int& place : step.operands) {
        if (place == EpilogueStep::result) continue;
        const Value& operand = chain->inputs[place];
        place =
            operand.id == result ? fused.normalized : fused.first_operand + static_cast<int>(operands.size());
        if (operand.id != result) operands.push_back(operand);
      }
    }
    node.op = fused;
    node.inputs[0] = norm.inputs[2];
    node.inputs.insert(node.inputs.begin() + fused.first_operand, operands.begin(), operands.end());
    for (EpilogueStep& step : node.epilogue) {
      for (int& place : step.operands)
        place += place == EpilogueStep::result ? 0 : static_cast<int>(operands.size());
    }
  }

  /// The gradient of a factor that was broadcast, such as a gate or a layer's scale.
  void fold_into_sum(Node& node) const {
    const Node* product = prologue_of(node);
    if (product == nullptr || !is_binary(*product, "multiply") || !is_floating(product->inputs[0].dtype))
      return;
    node.op = ops::SumOfProducts{*node.op.as<ops::SumTo>()};
    node.inputs = product->inputs;
  }

  Graph& graph_;
  const Flow flow_;
  /// By value id: the last node so far that changes it.
  std::vector<int> last_writes_;
};

}  // namespace

Graph rewrite(Graph graph, const Target& target) {
  // A step cannot join a kernel that runs before its constants are made. A gradient's stay where they are,
  // since the first of its nodes marks the start of the backward pass.
  std::ranges::stable_partition(graph.nodes, [](const Node& node) {
    return node.op.is<ops::Fill>() && node.outputs[0].shape.rank() == 0 && !node.origin.is_gradient;
  });
  graph = fuse(fold_rotaries(std::move(graph)), target);
  PrologueFolder(graph).run();
  // An activation may now be the only reader of a norm's result.
  return update_early(fold_pools(fuse(prune(std::move(graph)), target), target));
}

}  // namespace plumb::cpu::tuned
