#include "plumb/core/ops/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "axes.h"
#include "check.h"
#include "ops/line.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/indexing.h"
#include "plumb/core/reductions.h"

namespace plumb {
namespace ops {

const Ranking* Ranking::of(const Op& op) {
  if (const auto* largest = op.as<Max>()) return largest;
  if (const auto* smallest = op.as<Min>()) return smallest;
  return op.as<TopK>();
}

Types Ranking::infer(const Types& in) const {
  const int64_t size = in.at(0).shape[axis];
  require(count >= 1 && count <= size, "k must be from 1 to {}, not {}", size, count);
  const Shape shape = in[0].shape.with(axis, count);
  return {{shape, in[0].dtype}, {shape, DType::int64}};
}

void Ranking::reference(Arrays& in, Arrays& out) const {
  const auto precedes = [&](double a, double b) {
    if (std::isnan(a) != std::isnan(b)) return std::isnan(a) == nan_first;
    return largest_first ? a > b : a < b;
  };
  const auto compute = [&](const Line& x, const Line& values, const Line& places) {
    std::vector<int64_t> order(x.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, precedes, [&](int64_t place) { return x[place]; });
    for (int64_t i = 0; i < count; ++i) {
      values[i] = x[order[i]];
      places[i] = static_cast<double>(order[i]);
    }
  };
  for_each_line(axis, compute, in[0], out[0], out[1]);
}

Tensors Ranking::gradient(const Backward& backward) const {
  const Tensor& x = backward.inputs[0];
  const Tensor& dy = backward.gradients[0];
  if (!ties_share) return apply_op(ScatterAdd{{axis}, x.shape()[axis]}, {{}, backward.outputs[1], dy});
  const TensorType scalar{{}, x.dtype()};
  const Tensor ties = where(eq(x, backward.outputs[0]), constant(scalar, 1), constant(scalar, 0));
  return {ties * (dy / sum(ties, {axis}, /*keep_axes=*/true))};
}

std::string Ranking::attributes() const {
  return fmt::format("axis {}, {} {}", axis, count, largest_first ? "largest" : "smallest");
}

}  // namespace ops

namespace {

enum class Extreme : uint8_t { largest, smallest };

/// The values and their places, with size 1 on the axis.
Tensors extremes(Extreme which, const Tensor& x, int axis, bool ties_share = false) {
  const ops::Ranking ranking{{axis}, 1, which == Extreme::largest, /*nan_first=*/true, ties_share};
  return apply_op(ranking.largest_first ? Op(ops::Max{ranking}) : Op(ops::Min{ranking}), {x});
}

Tensor extreme_along(std::string_view function, Extreme which, const Tensor& x, int axis, bool keep_axis,
                     int output) {
  const ReducedAxes over(function, x, {axis});
  return over.restore(extremes(which, x, over.merged_axis())[output], keep_axis);
}

Tensor extreme_over(std::string_view function, Extreme which, const Tensor& x, const std::vector<int>& axes,
                    bool keep_axes) {
  const ReducedAxes over(function, x, axes);
  return over.restore(extremes(which, over.merge(x), over.merged_axis(), /*ties_share=*/true)[0], keep_axes);
}

Tensor as_truth(const Tensor& x) { return !x.defined() || x.dtype() == DType::boolean ? x : ne(x, 0); }

}  // namespace

Tensor max(const TensorArg& x, int axis, bool keep_axis) {
  return extreme_along("max", Extreme::largest, x, axis, keep_axis, 0);
}
Tensor min(const TensorArg& x, int axis, bool keep_axis) {
  return extreme_along("min", Extreme::smallest, x, axis, keep_axis, 0);
}
Tensor argmax(const TensorArg& x, int axis, bool keep_axis) {
  return extreme_along("argmax", Extreme::largest, x, axis, keep_axis, 1);
}
Tensor argmin(const TensorArg& x, int axis, bool keep_axis) {
  return extreme_along("argmin", Extreme::smallest, x, axis, keep_axis, 1);
}

Tensor amax(const TensorArg& x, const std::vector<int>& axes, bool keep_axes) {
  return extreme_over("amax", Extreme::largest, x, axes, keep_axes);
}
Tensor amin(const TensorArg& x, const std::vector<int>& axes, bool keep_axes) {
  return extreme_over("amin", Extreme::smallest, x, axes, keep_axes);
}
Tensor any(const TensorArg& x, const std::vector<int>& axes, bool keep_axes) {
  return extreme_over("any", Extreme::largest, as_truth(x), axes, keep_axes);
}
Tensor all(const TensorArg& x, const std::vector<int>& axes, bool keep_axes) {
  return extreme_over("all", Extreme::smallest, as_truth(x), axes, keep_axes);
}

TopKResult topk(const TensorArg& x, int64_t k, int axis, const TopKOptions& options) {
  const ops::TopK op{{{axis_of("topk", x, axis)}, k, options.largest, /*nan_first=*/options.largest}};
  const Tensors ranked = apply_op(op, {x});
  return {ranked[0], ranked[1]};
}

}  // namespace plumb
