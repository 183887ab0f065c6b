#include "passes/sink_reshapes.h"

#include <algorithm>
#include <map>

#include "plumb/core/flow.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/movement.h"

namespace plumb {
namespace {

class ReshapeSinker {
 public:
  ReshapeSinker(Graph& graph, const Target& target) : graph_(graph), target_(target), flow_(graph) {}

  void run() {
    std::vector<Node>& nodes = graph_.nodes;
    std::vector<std::vector<Node>> before(nodes.size());
    for (int place = 0; place < std::ssize(nodes); ++place) {
      Node& node = nodes[place];
      if (node.op.is<ops::Reshape>() && is_read_once(node.outputs[0])) {
        const Node* maker = flow_.sole_source(graph_, node.inputs[0]);
        if (maker != nullptr && maker->op.is<ops::MatMul>())
          products_.emplace(node.outputs[0].id,
                            Product{flow_.maker[node.inputs[0].id], *maker, node.inputs[0]});
      } else if (std::optional<Product> product = product_under(place)) {
        sink(node, *product, before[product->place], before[place]);
      }
    }
    std::vector<Node> all;
    for (size_t place = 0; place < nodes.size(); ++place) {
      std::ranges::move(before[place], std::back_inserter(all));
      all.push_back(std::move(nodes[place]));
    }
    nodes = std::move(all);
  }

 private:
  /// What a value is a reshape of.
  struct Product {
    int place;
    /// As it will be, with the steps that have been moved so far.
    Node fused;
    Value matrix;
  };

  bool is_read_once(const Value& value) const { return flow_.readers[value.id].size() == 1; }

  Value last_operand(const Node& node) const {
    return std::ranges::max(node.inputs, {}, [&](const Value& input) { return flow_.maker[input.id]; });
  }

  /// The product that is made after all the node's other operands, if it can take the node as a step.
  std::optional<Product> product_under(int place) const {
    const Node& node = graph_.nodes[place];
    const auto* op = node.op.as<ops::Elementwise>();
    if (op == nullptr || !node.epilogue.empty()) return std::nullopt;
    const Value last = last_operand(node);
    if (!products_.contains(last.id) || products_.at(last.id).place < flow_.last_write[place])
      return std::nullopt;
    Product product = products_.at(last.id);
    EpilogueStep step{op->function, {}};
    for (const Value& input : node.inputs) {
      const bool is_product = input.id == last.id;
      if (TensorType(input) != node.outputs[0] || (!is_product && flow_.maker[input.id] > product.place))
        return std::nullopt;
      step.operands.push_back(is_product ? EpilogueStep::result
                                         : static_cast<int>(product.fused.inputs.size()));
      if (!is_product) product.fused.inputs.push_back(product.matrix);
    }
    product.fused.epilogue.push_back(step);
    return target_.fuses(product.fused) ? std::optional(product) : std::nullopt;
  }

  void sink(Node& node, Product product, std::vector<Node>& before_product, std::vector<Node>& before_node) {
    const int reshaped = last_operand(node).id;
    Node& early = before_node.emplace_back(node);
    for (Value& input : early.inputs) {
      const Value matrix = input.id == reshaped ? product.matrix : graph_.add_value(product.matrix);
      if (input.id != reshaped) {
        before_product.push_back({.op = ops::Reshape{matrix.shape},
                                  .inputs = {input},
                                  .outputs = {matrix},
                                  .origin = node.origin});
      }
      input = matrix;
    }
    early.outputs[0] = product.matrix = graph_.add_value(product.matrix);
    node.op = ops::Reshape{node.outputs[0].shape};
    node.inputs = {product.matrix};
    if (is_read_once(node.outputs[0])) products_.emplace(node.outputs[0].id, std::move(product));
  }

  Graph& graph_;
  const Target& target_;
  const Flow flow_;
  /// By the id of a reshaped result that has one reader.
  std::map<int, Product> products_;
};

}  // namespace

Graph sink_reshapes(Graph graph, const Target& target) {
  ReshapeSinker(graph, target).run();
  return prune(std::move(graph));
}

}  // namespace plumb
