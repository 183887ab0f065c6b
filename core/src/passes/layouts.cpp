#include <algorithm>
#include <utility>

#include "passes/views.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/plan.h"

namespace plumb {
namespace {

/// By value id: the place of the last node that reads it. An output is read after all nodes.
std::vector<int> find_last_reads(const Graph& graph) {
  std::vector<int> last(graph.value_count, -1);
  const int count = static_cast<int>(graph.nodes.size());
  for (const Value& output : graph.outputs) {
    if (output.present()) last[output.id] = count;
  }
  for (int place = count - 1; place >= 0; --place) {
    for (const Value& input : graph.nodes[place].reads()) last[input.id] = std::max(last[input.id], place);
  }
  return last;
}

bool repeats_values(const Value& value) {
  for (int axis = 0; axis < value.shape.rank(); ++axis) {
    if (value.shape[axis] > 1 && value.strides()[axis] == 0) return true;
  }
  return false;
}

bool has_contiguous_rows(const Shape& shape, const Shape::Index& strides) {
  return shape.rank() == 0 || shape[-1] == 1 || strides[shape.rank() - 1] == 1;
}

/// Goes through the nodes in order. Values stay where they are made until a reader needs them otherwise.
class LayoutAssigner {
 public:
  explicit LayoutAssigner(Graph graph)
      : graph_(std::move(graph)), last_reads_(find_last_reads(graph_)), facts_(graph_.value_count) {
    for (const Node& node : graph_.nodes) {
      if (const auto* op = node.op.as<ops::Permute>()) facts_[node.inputs[0].id].permutation = *op;
    }
  }

  Graph finish() && {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      origin_ = node.origin;
      if (node.op.layout() == Layout::view) {
        add_view(node);
      } else {
        add(std::move(node));
      }
      ++place_;
    }
    origin_ = {};
    for (Value& output : graph_.outputs) {
      if (output.present()) output = dense(output, output.shape.strides());
    }
    return std::move(graph_);
  }

 private:
  /// Of a value as it was traced.
  struct Facts {
    /// Unset for one that fills a buffer of its own as a Tensor would.
    std::optional<Value> place{};
    std::vector<Value> copies{};
    /// The ids of the views into its buffer.
    std::vector<int> views{};
    /// The last one that is applied to it.
    std::optional<ops::Permute> permutation{};
  };

  Value place_of(const Value& value) const {
    return value.present() ? facts_[value.id].place.value_or(value) : value;
  }

  Value add_copy(const Value& from, const Shape::Index& strides) {
    const Value copy = with_view(graph_.add_value(from), {strides, 0, from.shape.count()});
    graph_.nodes.push_back({.op = ops::Copy{}, .inputs = {from}, .outputs = {copy}, .origin = origin_});
    return copy;
  }

  /// The value, filling a buffer with these strides.
  Value dense(const Value& value, const Shape::Index& strides) {
    const auto fits = [&](const Value& candidate) { return fills_buffer(candidate, strides); };
    const Value here = place_of(value);
    if (fits(here)) return here;
    std::vector<Value>& copies = facts_[value.id].copies;
    const auto copy = std::ranges::find_if(copies, fits);
    return copy != copies.end() ? *copy : copies.emplace_back(add_copy(here, strides));
  }

  void add_view(const Node& node) {
    const Value& input = node.inputs[0];
    const Value& result = node.outputs[0];
    std::optional<Value> view = view_through(node.op, place_of(input), result.shape);
    if (!view) view = view_through(node.op, dense(input, input.shape.row_major_strides()), result.shape);
    facts_[result.id].place = view;
    // A copy, whose id is new, is never written again.
    if (view && view->id < std::ssize(facts_)) facts_[view->id].views.push_back(result.id);
  }

  /// A view keeps the values that it was made from, so one that is still to be read becomes a copy.
  void prepare_to_overwrite(int buffer) {
    for (const int id : std::exchange(facts_[buffer].views, {})) {
      std::optional<Value>& view = facts_[id].place;
      if (view && last_reads_[id] >= place_) view = add_copy(*view, dense_strides_like(view->shape, *view));
    }
  }

  void add(Node node) {
    std::vector<int> written;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (node.inputs[input].present() && node.writes(input)) written.push_back(node.inputs[input].id);
    }
    // One that is kept from step to step is made twice.
    for (const Value& output : node.outputs) written.push_back(output.id);
    for (const int id : written) prepare_to_overwrite(id);

    const Node traced = node;
    // Except in a chain, the operands of its epilogue lie as its result does, unless they are broadcast.
    const size_t by_layout = node.op.is<ops::Elementwise>() ? node.inputs.size() : node.own_inputs();
    for (size_t input = 0; input < by_layout; ++input) {
      if (node.inputs[input].present()) node.inputs[input] = operand(traced, input);
    }
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      Value& output = node.outputs[index];
      output = with_view(output, {result_strides(traced, index), 0, output.shape.count()});
      facts_[output.id].place = Value{output, output.id, false, output.view};
    }
    for (Value& extra : std::span(node.inputs).subspan(by_layout))
      extra =
          extra.shape == node.outputs[0].shape ? dense(extra, node.outputs[0].strides()) : place_of(extra);
    for (const int id : written) facts_[id].copies.clear();
    graph_.nodes.push_back(std::move(node));
  }

  /// Where a traced node is to read an input.
  Value operand(const Node& node, size_t index) {
    const Value& input = node.inputs[index];
    const Shape& shape = input.shape;
    const Value here = place_of(input);
    switch (node.op.layout()) {
      case Layout::strided:
        return here;
      case Layout::strided_rows:
        if (has_contiguous_rows(shape, here.strides()) ||
            node.rule_for(static_cast<int>(index)).role != InputRule::activation)
          return here;
        return dense(input, shape.row_major_strides());
      case Layout::matrices:
        if (shape.rank() >= 2 && ops::StoredMatrix::of(shape, here.strides())) return here;
        [[fallthrough]];
      case Layout::row_major:
        return dense(input, shape.row_major_strides());
      case Layout::same_order:
        return dense(input, common_strides(node, index, shape));
      default:
        return dense(input, shape.strides());
    }
  }

  /// For an op whose layout is `same_order`. Of each rank, the largest input is the one that stays as it is.
  Shape::Index common_strides(const Node& node, size_t index, const Shape& shape) const {
    // Each result of a cast goes with one input.
    if (node.op.is<ops::Cast>()) return dense_strides_like(shape, place_of(node.inputs[index]));
    if (const std::optional<Value> stack = stack_for_permutation(node))
      return dense_strides_like(shape, *stack);
    return strides_like_best(node, shape, [](const Value& input) { return input.shape.count(); });
  }

  /// The parts of a stack do not say where its axis lies. So if they allow it, the result lies as its
  /// permutation would by rows, which can then be reshaped with no copy. Attention's joint gradient is one.
  std::optional<Value> stack_for_permutation(const Node& node) const {
    if (!node.op.is<ops::Concat>()) return std::nullopt;
    const Value& result = node.outputs[0];
    const std::optional<ops::Permute>& permutation = facts_[result.id].permutation;
    if (!permutation) return std::nullopt;
    View view{{}, 0, result.shape.count()};
    int64_t stride = 1;
    for (int axis = result.shape.rank() - 1; axis >= 0; --axis) {
      view.strides[permutation->axes[axis]] = stride;
      stride *= result.shape[permutation->axes[axis]];
    }
    const Value stack = with_view(result, view);
    const auto lies_so = [&](const Value& part) {
      return part.shape[node.op.as<ops::Concat>()->axis] == 1 &&
             fills_buffer(place_of(part), dense_strides_like(part.shape, stack));
    };
    return std::ranges::all_of(node.inputs, lies_so) ? std::optional(stack) : std::nullopt;
  }

  /// Dense, in the order of the first input of this rank that has the highest score.
  template <class Score>
  Shape::Index strides_like_best(const Node& node, const Shape& shape, const Score& score) const {
    const auto merit = [&](const Value& input) -> int64_t {
      return input.present() && input.shape.rank() == shape.rank() ? score(place_of(input)) : -1;
    };
    const auto best = std::ranges::max_element(node.inputs, {}, merit);
    return best == node.inputs.end() || merit(*best) < 0 ? shape.strides()
                                                         : dense_strides_like(shape, place_of(*best));
  }

  /// Where a traced node is to write a result.
  Shape::Index result_strides(const Node& node, size_t index) const {
    const Shape& shape = node.outputs[index].shape;
    switch (node.op.layout()) {
      case Layout::strided:
      case Layout::strided_rows: {
        // An input that has all the result's axes says most about their order.
        const Shape::Index strides = strides_like_best(
            node, shape, [&](const Value& input) { return input.shape == shape && !repeats_values(input); });
        const bool fits = node.op.layout() == Layout::strided || has_contiguous_rows(shape, strides);
        return fits ? strides : shape.row_major_strides();
      }
      case Layout::same_order:
        return common_strides(node, index, shape);
      case Layout::as_tensor:
        return shape.strides();
      default:
        return shape.row_major_strides();
    }
  }

  Graph graph_;
  /// These two are by value id.
  std::vector<int> last_reads_;
  std::vector<Facts> facts_;
  /// Of the traced node that is being added.
  int place_ = 0;
  Origin origin_;
};

}  // namespace

Graph assign_layouts(Graph graph) { return LayoutAssigner(std::move(graph)).finish(); }

}  // namespace plumb
