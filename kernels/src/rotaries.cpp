#include "rotaries.h"

#include "fused_ops.h"
#include "plumb/core/flow.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/plan.h"

// With l and r for the halves of the last axis, the two patterns are
//
//   x * cos + concat(-r(x), l(x)) * sin
//   dy * cos + concat(r(dy * sin), -l(dy * sin))

namespace plumb {
namespace {

class RotaryFolder {
 public:
  explicit RotaryFolder(Graph& graph) : graph_(graph), flow_(graph) {}

  void run() {
    for (int place = 0; place < std::ssize(graph_.nodes); ++place) {
      Node& node = graph_.nodes[place];
      last_write_ = flow_.last_write[place];
      for (int side = 0; side < 2 && is_binary(node, "add"); ++side)
        fold(node, node.inputs[side], node.inputs[1 - side]);
    }
  }

 private:
  /// Its operands will be read later than they were, and may be state.
  const Node* recent_maker(const Value& value, size_t readers = 1) const {
    const int place = flow_.maker[value.id];
    return place > last_write_ && flow_.readers[value.id].size() == readers ? &graph_.nodes[place] : nullptr;
  }
  const Node* made_by(std::string_view function, const Value& value, size_t readers = 1) const {
    const Node* maker = recent_maker(value, readers);
    return maker != nullptr && is_function(*maker, function) ? maker : nullptr;
  }

  /// What `value` is that half of.
  const Value* whole_of(const Value& value, int half) const {
    const Node* maker = recent_maker(value);
    const auto* slice = maker != nullptr ? maker->op.as<ops::Slice>() : nullptr;
    if (slice == nullptr) return nullptr;
    const Shape& shape = maker->inputs[0].shape;
    const bool fits = slice->axis == shape.rank() - 1 && shape[-1] == 2 * value.shape[-1] &&
                      slice->begin == half * value.shape[-1];
    return fits ? &maker->inputs.front() : nullptr;
  }

  /// What `value` is with its halves exchanged, and that one of them then negated.
  const Value* exchanged_in(const Value& value, int negated) const {
    const Node* join = recent_maker(value);
    const auto* op = join != nullptr ? join->op.as<ops::Concat>() : nullptr;
    if (op == nullptr || op->axis != value.shape.rank() - 1 || join->inputs.size() != 2) return nullptr;
    const Node* negation = made_by("negate", join->inputs[negated]);
    const Value* first = negation != nullptr ? whole_of(negation->inputs[0], 1 - negated) : nullptr;
    const Value* second = whole_of(join->inputs[1 - negated], negated);
    return first != nullptr && second != nullptr && first->id == second->id ? first : nullptr;
  }

  /// The factor beside x, if it has a value for each place along the last axis and x is not broadcast.
  static const Value* table_in(const Node* product, const Value& x) {
    if (product == nullptr || product->outputs[0].shape != x.shape) return nullptr;
    const auto is_taken = [](const Value& value) { return widened(value).dtype == DType::float32; };
    for (int side = 0; side < 2 && std::ranges::all_of(product->inputs, is_taken); ++side) {
      const Value& table = product->inputs[1 - side];
      if (product->inputs[side].id == x.id && table.shape.rank() > 0 && table.shape[-1] == x.shape[-1])
        return &table;
    }
    return nullptr;
  }

  void fold(Node& sum, const Value& straight, const Value& turned) const {
    const Node* by_cos = made_by("multiply", straight);
    if (by_cos == nullptr) return;
    const Value* scaled = exchanged_in(turned, 1);
    const bool is_gradient = scaled != nullptr;
    const Node* by_sin = is_gradient ? made_by("multiply", *scaled, 2) : made_by("multiply", turned);
    if (by_sin == nullptr) return;
    for (const Value& factor : by_sin->inputs) {
      const Value* x = is_gradient ? &factor : exchanged_in(factor, 0);
      const Value* cos = x != nullptr ? table_in(by_cos, *x) : nullptr;
      const Value* sin = table_in(by_sin, factor);
      if (cos == nullptr || sin == nullptr) continue;
      sum.op = ops::Rotary{is_gradient};
      sum.inputs = {*x, *cos, *sin};
      return;
    }
  }

  Graph& graph_;
  const Flow flow_;
  /// Before the node at hand.
  int last_write_ = Flow::outside;
};

}  // namespace

Graph fold_rotaries(Graph graph) {
  RotaryFolder(graph).run();
  return prune(std::move(graph));
}

}  // namespace plumb
