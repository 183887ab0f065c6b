#include "cpu/tuned/early_updates.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "fused_ops.h"
#include "plumb/core/flow.h"
#include "plumb/core/ops/movement.h"

namespace plumb::cpu::tuned {
namespace {

using ops::Update;

/// Fewer weights than this are not worth a pass of their own.
constexpr int64_t least_weights = 32 << 10;

/// By place: the nodes that work out an update's rate and scale from single values alone.
std::vector<bool> find_preparations(const Graph& graph) {
  const Flow flow(graph);
  const auto is_scalar = [](const Value& value) { return value.shape.rank() == 0; };
  std::vector<bool> prepares(graph.nodes.size());
  for (size_t place = graph.nodes.size(); place-- > 0;) {
    const Node& node = graph.nodes[place];
    if (!prepares[place] && !node.op.is<Update>()) continue;
    for (const Value& input : node.reads()) {
      const int maker = flow.maker[input.id];
      if (maker == Flow::outside || !is_scalar(input)) continue;
      const Node& source = graph.nodes[maker];
      prepares[maker] = source.op.is<ops::BeginStep, ops::Elementwise, ops::Fill>() &&
                        std::ranges::all_of(source.inputs, is_scalar);
    }
  }
  return prepares;
}

/// Gives each node a turn: its own place, or for one that moves, the turn of the last node that it must
/// follow. Nodes of one turn keep their order.
class UpdateScheduler {
 public:
  explicit UpdateScheduler(const Graph& graph) : uses_(graph.value_count), buffers_(graph.value_count) {
    std::iota(buffers_.begin(), buffers_.end(), 0);
  }

  std::vector<Node> schedule(std::vector<Node> nodes, const std::vector<bool>& prepares) && {
    // Nothing is gained before the backward pass, where a profile would count it as forward work.
    const auto first_gradient = std::ranges::find_if(nodes, &Origin::is_gradient, &Node::origin);
    const auto first_turn =
        static_cast<int>(first_gradient != nodes.end() ? first_gradient - nodes.begin() : 0);
    for (int place = 0; place < std::ssize(nodes); ++place) {
      Node& node = nodes[place];
      if (node.op.is<Update>()) {
        add_in_parts(node, place);
      } else {
        const int turn = prepares[place] && place > first_turn
                             ? std::max(first_turn, earliest(node, 0, std::ssize(node.inputs)))
                             : place;
        add(std::move(node), turn);
      }
    }
    std::ranges::stable_sort(turns_, {}, &Turn::number);
    nodes.clear();
    for (Turn& turn : turns_) nodes.push_back(std::move(turn.node));
    return nodes;
  }

 private:
  struct Turn {
    int number;
    Node node;
  };
  /// The last turns so far.
  struct Uses {
    int written = -1, read = -1;
  };
  struct Weight {
    int input;
    int64_t start;
    int turn;
  };

  /// The first turn that inputs [first, end) of the node allow.
  int earliest(const Node& node, int first, int64_t end) const {
    int turn = -1;
    for (int input = first; input < end; ++input) {
      const Value& value = node.inputs[input];
      if (!value.present()) continue;
      const Uses& buffer = uses_[buffers_[value.id]];
      turn = std::max({turn, uses_[value.id].written, buffer.written, node.writes(input) ? buffer.read : -1});
    }
    return turn;
  }

  void add(Node node, int turn) {
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (!node.inputs[input].present()) continue;
      Uses& uses = uses_[buffers_[node.inputs[input].id]];
      int& last = node.writes(input) ? uses.written : uses.read;
      last = std::max(last, turn);
    }
    for (const Value& output : node.outputs) uses_[output.id].written = turn;
    // A view that is read after its weight has changed would have to be copied.
    if (node.op.layout() == Layout::view) buffers_[node.outputs[0].id] = buffers_[node.inputs[0].id];
    turns_.push_back({turn, std::move(node)});
  }

  void add_in_parts(const Node& node, int place) {
    std::vector<Weight> weights;
    const int prepared = earliest(node, 0, Update::first_weight);
    int64_t left = 0;
    for (int input = Update::first_weight; input < std::ssize(node.inputs); input += 2) {
      weights.push_back({input, left, std::max(prepared, earliest(node, input, input + 2))});
      left += Update::slot_size(node.inputs[input].shape);
    }
    std::ranges::stable_sort(weights, {}, &Weight::turn);

    auto first = weights.begin();
    int64_t taken = 0;
    for (auto last = first; last + 1 != weights.end(); ++last) {
      taken += Update::slot_size(node.inputs[last->input].shape);
      if (last->turn == last[1].turn || taken < least_weights || left - taken < least_weights) continue;
      add(part_of(node, {first, last + 1}), last->turn);
      left -= std::exchange(taken, 0);
      first = last + 1;
    }
    add(first == weights.begin() ? node : part_of(node, {first, weights.end()}), place);
  }

  static Node part_of(const Node& whole, std::span<const Weight> weights) {
    ops::UpdateOfSome op{*whole.op.as<Update>(), {}};
    std::vector<Value> inputs(whole.inputs.begin(), whole.inputs.begin() + Update::first_weight);
    for (const Weight& weight : weights) {
      op.starts.push_back(weight.start);
      inputs.insert(inputs.end(), {whole.inputs[weight.input], whole.inputs[weight.input + 1]});
    }
    return {.op = op, .inputs = inputs, .outputs = {}, .origin = whole.origin};
  }

  /// These two are by value id. A view's buffer is that of what it views.
  std::vector<Uses> uses_;
  std::vector<int> buffers_;
  std::vector<Turn> turns_;
};

}  // namespace

Graph update_early(Graph graph) {
  const std::vector<bool> prepares = find_preparations(graph);
  graph.nodes = UpdateScheduler(graph).schedule(std::move(graph.nodes), prepares);
  return graph;
}

}  // namespace plumb::cpu::tuned
