#include "plumb/core/ops/sums.h"

#include "axes.h"
#include "check.h"
#include "ops/line.h"
#include "plumb/core/functions.h"
#include "plumb/core/reductions.h"

namespace plumb {
namespace ops {

Types CumSum::infer(const Types& in) {
  return {{in.at(0).shape, is_floating(in[0].dtype) ? in[0].dtype : DType::int64}};
}

void CumSum::reference(Arrays& in, Arrays& out) const {
  const auto compute = [&](const Line& x, const Line& y) {
    double total = 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      const int64_t place = from_the_end ? x.size() - 1 - i : i;
      y[place] = total += x[place];
    }
  };
  for_each_line(axis, compute, in[0], out[0]);
}

Tensors CumSum::gradient(const Backward& backward) const {
  return apply_op(CumSum{{axis}, !from_the_end}, backward.gradients);
}

Types IntegerSum::infer(const Types& in) const {
  require(!is_floating(in.at(0).dtype), "the operand must hold integers");
  return {{in[0].shape.with(axis, 1), DType::int64}};
}

void IntegerSum::reference(Arrays& in, Arrays& out) const {
  const auto compute = [](const Line& x, const Line& y) {
    for (int64_t i = 0; i < x.size(); ++i) y[0] += x[i];
  };
  for_each_line(axis, compute, in[0], out[0]);
}

}  // namespace ops

namespace {

Tensor sum_over(const ReducedAxes& over, const Tensor& x, bool keep_axes) {
  // A mask is counted in float32, as what it weighs is summed.
  if (is_floating(x.dtype()) || x.dtype() == DType::boolean)
    return over.restore(sum_to(as_float(x), over.result(/*keep_axes=*/true)), keep_axes);
  return over.restore(apply_op(ops::IntegerSum{{over.merged_axis()}}, {over.merge(x)})[0], keep_axes);
}

Tensor mean_over(const ReducedAxes& over, const Tensor& x, bool keep_axes) {
  return sum_over(over, as_float(x), keep_axes) / static_cast<double>(over.terms());
}

Tensor variance(std::string_view function, const Tensor& x, const std::vector<int>& axes,
                const VarianceOptions& options) {
  const ReducedAxes over(function, x, axes);
  require(is_floating(x.dtype()), "{}({}): the operand must be floating-point", function, x.type().text());
  const Tensor wide = x.dtype() == DType::float64 ? x : cast(x, DType::float32);
  // The second mean takes out what the first rounded off, so that equal values give exactly 0.
  const Tensor near_zero = wide - detach(mean_over(over, wide, /*keep_axes=*/true));
  const Tensor deviations = near_zero - mean_over(over, near_zero, /*keep_axes=*/true);
  // A tensor, since several ranks put the whole batch's count in the place of their own.
  const Tensor count = constant({{}, wide.dtype()}, static_cast<double>(over.terms()));
  return sum_over(over, square(deviations), options.keep_axes) / relu(count - options.correction);
}

}  // namespace

Tensor sum(const TensorArg& x, const std::vector<int>& axes, bool keep_axes) {
  return sum_over(ReducedAxes("sum", x, axes), x, keep_axes);
}

Tensor mean(const TensorArg& x, const std::vector<int>& axes, bool keep_axes) {
  return mean_over(ReducedAxes("mean", x, axes), x, keep_axes);
}

Tensor var(const TensorArg& x, const std::vector<int>& axes, const VarianceOptions& options) {
  return variance("var", x, axes, options);
}

Tensor stddev(const TensorArg& x, const std::vector<int>& axes, const VarianceOptions& options) {
  const Tensor squared = variance("stddev", x, axes, options);
  // The root's slope at 0 is infinite, and would turn the gradient into NaN.
  const Tensor is_zero = eq(squared, 0);
  return masked_fill(sqrt(masked_fill(squared, is_zero, 1)), is_zero, 0);
}

Tensor cumsum(const TensorArg& x, int axis) {
  return apply_op(ops::CumSum{{axis_of("cumsum", x, axis)}}, {x})[0];
}

}  // namespace plumb
