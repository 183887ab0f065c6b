#include "passes/row_mixing.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fmt/core.h>
#include <numeric>

#include "plumb/core/flow.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/loss.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/movement.h"

namespace plumb {
namespace {

class MixingFinder {
 public:
  explicit MixingFinder(int64_t rows) : rows_(rows) {}

  RowMixing find(const Graph& own, const Graph& longer) && {
    const auto name_of_op = [](const Node& node) { return node.op.name(); };
    if (!std::ranges::equal(own.nodes, longer.nodes, {}, name_of_op, name_of_op) ||
        own.states.size() != longer.states.size())
      refuse_to_share("its ops depend on the number of rows, as in a loop over them");
    for (size_t index = 0; index < own.nodes.size(); ++index) add(own.nodes[index], longer.nodes[index]);
    for (size_t index = 0; index < own.states.size(); ++index)
      check_table(own.states[index].tensor, longer.states[index].tensor);
    if (term_of(own.outputs[0]).power != 0) found_.is_mean = false;
    return std::move(found_);
  }

 private:
  /// A power of the number of rows, perhaps times a mean over them.
  struct Term {
    int power = 0;
    bool has_mean = false;
  };

  /// Nothing if the shape is the same for any number of rows.
  std::optional<int> row_axis(const Shape& own, const Shape& longer) const {
    if (own == longer) return std::nullopt;
    const auto axis = static_cast<int>(std::ranges::mismatch(own, longer).in1 - own.begin());
    if (own.rank() != longer.rank() || own[axis] * (rows_ + 1) != longer[axis] * rows_ ||
        own.with(axis, longer[axis]) != longer) {
      refuse_to_share(fmt::format("a tensor is {} for {} rows and {} for {}, so it mixes rows", own.text(),
                                  rows_, longer.text(), rows_ + 1));
    }
    return axis;
  }

  /// One that the model makes anew in each trace must not tell how many rows there are, or which is which.
  void check_table(const Tensor& own, const Tensor& longer) const {
    if (own.storage() == longer.storage() || !own.storage()->on_host()) return;
    const size_t all = own.type().bytes();
    const size_t row = row_axis(own.shape(), longer.shape()) ? all / rows_ : all;
    const auto* values = static_cast<const std::byte*>(own.storage()->data());
    if (std::memcmp(values, longer.storage()->data(), row) != 0 ||
        std::memcmp(values, values + row, all - row) != 0)
      refuse_to_share(
          fmt::format("it makes a tensor of {} whose values depend on the rows", own.type().text()));
  }

  void add(const Node& node, const Node& longer) {
    if (const auto* fill = node.op.as<ops::Fill>())
      add_constant(node.outputs[0], fill->value, longer.op.as<ops::Fill>()->value);
    std::optional<int> read_axis;
    for (size_t input = std::min(node.inputs.size(), longer.inputs.size()); input-- > 0;) {
      if (const auto axis = row_axis(node.inputs[input].shape, longer.inputs[input].shape)) read_axis = axis;
    }
    const bool keeps_rows = !node.outputs.empty() && row_axis(node.outputs[0].shape, longer.outputs[0].shape);
    if (!node.outputs.empty() && !keeps_rows) found_.without_rows.insert(node.outputs[0].id);
    if (read_axis && runs_along_rows(node, longer, *read_axis))
      refuse_to_share(fmt::format("its {} runs along the rows", node.op.name()));

    // Each rank would take the first places, whichever rows it has.
    if (!read_axis && keeps_rows && node.op.is<ops::Slice>())
      refuse_to_share("it slices a table by the number of rows");
    const bool reads_term =
        std::ranges::any_of(node.inputs, [&](const Value& input) { return terms_.contains(input.id); });
    if (reads_term) {
      const std::optional<Term> term = read_axis || keeps_rows ? std::nullopt : linear_term(node);
      if (term) terms_[node.outputs[0].id] = *term;
      found_.is_mean = found_.is_mean && term.has_value();
    }
    if (read_axis && !keeps_rows) add_total(node);
  }

  /// Whether it mixes rows, which it reads on `axis`, in a way that the shape of its result need not show.
  bool runs_along_rows(const Node& node, const Node& longer, int axis) const {
    if (const auto* slice = node.op.as<ops::Slice>(); slice != nullptr && slice->axis == axis)
      return slice->begin * (rows_ + 1) != longer.op.as<ops::Slice>()->begin * rows_;
    if (!node.op.is<ops::Reshape>()) {
      const Types types = node.input_types();
      for (int input = 0; input < std::min(std::ssize(node.inputs), std::ssize(longer.inputs)); ++input) {
        const std::optional<int> own = row_axis(node.inputs[input].shape, longer.inputs[input].shape);
        if (own && node.op.runs_along(input, *own, types)) return true;
      }
      return false;
    }
    const auto [least, most] = rounds_of_rows(node.inputs[0].shape, longer.inputs[0].shape);
    const auto [least_after, most_after] = rounds_of_rows(node.outputs[0].shape, longer.outputs[0].shape);
    return least > most_after || least_after > most;
  }

  /// Bounds on how many times a tensor's values, in order, go from the first row to the last.
  std::pair<int64_t, int64_t> rounds_of_rows(const Shape& own, const Shape& longer) const {
    const int axis = row_axis(own, longer).value_or(0);
    const int64_t before = std::accumulate(own.begin(), own.begin() + axis, int64_t{1}, std::multiplies());
    return {before, before * own[axis] / rows_};
  }

  void add_constant(const Value& value, double own, double longer) {
    if (own == longer || (std::isnan(own) && std::isnan(longer))) return;
    // A count is exact, and anything else may have been worked out in float32.
    const double tolerance = own == std::trunc(own) && longer == std::trunc(longer) ? 1e-14 : 2.5e-7;
    for (const int power : {1, -1}) {
      const double growth = std::pow(static_cast<double>(rows_ + 1) / static_cast<double>(rows_), power);
      if (!is_floating(value.dtype) || std::abs(own * growth / longer - 1) > tolerance) continue;
      found_.constants[value.id] = power;
      terms_[value.id] = {power, false};
      return;
    }
    refuse_to_share(fmt::format("a constant is {} for {} rows and {} for {}", own, rows_, longer, rows_ + 1));
  }

  void add_total(const Node& node) {
    const bool is_loss = node.op.is<ops::CrossEntropy, ops::MeanSquaredError>() && node.outputs[1].unread;
    const bool is_sum = node.op.is<ops::SumTo, ops::BatchedMatMul>() ||
                        (node.op.is<ops::MatMul>() && !node.inputs[2].present());
    if (!is_loss && !is_sum)
      refuse_to_share(fmt::format("its {} mixes rows, and not by a sum", node.op.name()));
    const auto* entropy = node.op.as<ops::CrossEntropy>();
    if (entropy != nullptr && entropy->divides_by_labels(node.input_types()))
      found_.means_by_labels.insert(node.outputs[0].id);
    const int power = is_sum || (entropy != nullptr && entropy->reduction == Reduction::sum) ? 1 : 0;
    found_.totals[node.outputs[0].id] = power;
    terms_[node.outputs[0].id] = {power, true};
  }

  Term term_of(const Value& value) const { return terms_.contains(value.id) ? terms_.at(value.id) : Term{}; }

  /// Nothing unless the result is linear in the means.
  std::optional<Term> linear_term(const Node& node) const {
    const Term a = term_of(node.inputs[0]);
    if (node.op.is<ops::Reshape, ops::SumTo, ops::Broadcast>() ||
        (node.op.is<ops::Cast>() && node.inputs.size() == 1) || is_function(node, "negate") ||
        (is_function(node, "convert") && is_floating(node.outputs[0].dtype)))
      return a;
    if (node.inputs.size() != 2) return std::nullopt;
    const Term b = term_of(node.inputs[1]);
    const bool has_mean = a.has_mean || b.has_mean;
    const bool adds = is_function(node, "add") || is_function(node, "subtract");
    if (adds && a.power == b.power) return Term{a.power, has_mean};
    if (is_function(node, "multiply") && !(a.has_mean && b.has_mean))
      return Term{a.power + b.power, has_mean};
    if (is_function(node, "divide") && !b.has_mean) return Term{a.power - b.power, has_mean};
    return std::nullopt;
  }

  int64_t rows_;
  RowMixing found_;
  /// By value id.
  std::map<int, Term> terms_;
};

}  // namespace

RowMixing RowMixing::of(const Graph& own, const Graph& longer, int64_t rows) {
  return MixingFinder(rows).find(own, longer);
}

void refuse_to_share(const std::string& cause) {
  throw InputError(fmt::format(
      "several ranks cannot train this model or loss as one process would: {}; rows may meet only in sums, "
      "means and batch norm",
      cause));
}

}  // namespace plumb
