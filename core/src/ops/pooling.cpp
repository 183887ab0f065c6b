#include "plumb/core/ops/pooling.h"

#include <algorithm>
#include <cmath>

#include "check.h"
#include "ops/taps.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/resample.h"

namespace plumb {
namespace {

/// Calls visit(n, c, tap) for every tap of every map.
template <class Visit>
void for_each_map_tap(const PoolGeometry& geometry, const Visit& visit) {
  for (int64_t n = 0; n < geometry.batch; ++n) {
    for (int64_t c = 0; c < geometry.channels; ++c) {
      for_each_tap(geometry, [&](const Tap& tap) { visit(n, c, tap); });
    }
  }
}

double number_of(const Tap& tap, const Window& window) {
  return static_cast<double>(tap.r * window.kernel.w + tap.s);
}

DType require_map(const Types& in, const Shape& shape) {
  require_floating(in.at(0), "the first operand");
  require_type(in[0], {shape, in[0].dtype}, "the first operand");
  return in[0].dtype;
}

}  // namespace

PoolGeometry PoolGeometry::of(const Shape& x, const PoolOptions& options) {
  try {
    require(x.rank() == 4, "it takes images [N, C, H, W]");
    const Window window = Window::over({x[2], x[3]}, options.kernel, options.stride.value_or(options.kernel),
                                       options.padding, 1, options.ceil_mode);
    require(2 * window.padding.h <= window.kernel.h && 2 * window.padding.w <= window.kernel.w,
            "the padding, {}, must be at most half of the kernel, {}", window.padding.text(),
            window.kernel.text());
    return {window, x[0], x[1]};
  } catch (const InputError& error) {
    throw InputError(fmt::format("pooling of {}: {}", x.text(), error.what()));
  }
}

namespace ops {

Types MaxPool::infer(const Types& in) const {
  return {{geometry.y_shape(), require_map(in, geometry.x_shape())}, {geometry.y_shape(), DType::int32}};
}

void MaxPool::reference(Arrays& in, Arrays& out) const {
  std::ranges::fill(out[1].values, -1);
  for_each_map_tap(geometry, [&](int64_t n, int64_t c, const Tap& tap) {
    const double value = in[0](n, c, tap.h, tap.w);
    double& best = out[0](n, c, tap.y, tap.x);
    double& winner = out[1](n, c, tap.y, tap.x);
    if (winner < 0 || value > best || std::isnan(value)) {
      best = value;
      winner = number_of(tap, geometry);
    }
  });
}

Tensors MaxPool::gradient(const Backward& backward) const {
  return apply_op(MaxPoolGrad{*this}, {backward.gradients[0], backward.outputs[1]});
}

Types MaxPoolGrad::infer(const Types& in) const {
  require_type(in.at(1), {geometry.y_shape(), DType::int32}, "the winners");
  return {{geometry.x_shape(), require_map(in, geometry.y_shape())}};
}

void MaxPoolGrad::reference(Arrays& in, Arrays& out) const {
  for_each_map_tap(geometry, [&](int64_t n, int64_t c, const Tap& tap) {
    if (in[1](n, c, tap.y, tap.x) == number_of(tap, geometry))
      out[0](n, c, tap.h, tap.w) += in[0](n, c, tap.y, tap.x);
  });
}

Types AvgPool::infer(const Types& in) const {
  return {{geometry.y_shape(), require_map(in, geometry.x_shape())}};
}

void AvgPool::reference(Arrays& in, Arrays& out) const {
  for_each_map_tap(geometry, [&](int64_t n, int64_t c, const Tap& tap) {
    out[0](n, c, tap.y, tap.x) += in[0](n, c, tap.h, tap.w) / static_cast<double>(geometry.kernel.area());
  });
}

Tensors AvgPool::gradient(const Backward& backward) const {
  return apply_op(AvgPoolGrad{*this}, backward.gradients);
}

Types AvgPoolGrad::infer(const Types& in) const {
  return {{geometry.x_shape(), require_map(in, geometry.y_shape())}};
}

void AvgPoolGrad::reference(Arrays& in, Arrays& out) const {
  for_each_map_tap(geometry, [&](int64_t n, int64_t c, const Tap& tap) {
    out[0](n, c, tap.h, tap.w) += in[0](n, c, tap.y, tap.x) / static_cast<double>(geometry.kernel.area());
  });
}

}  // namespace ops

Tensor max_pool2d(const TensorArg& x, const PoolOptions& options) {
  return apply_op(ops::MaxPool{{PoolGeometry::of(x.shape(), options)}}, {x})[0];
}

Tensor avg_pool2d(const TensorArg& x, const PoolOptions& options) {
  const PoolGeometry geometry = PoolGeometry::of(x.shape(), options);
  const auto axis = [&](int64_t Size2::* along) {
    return ResampleAxis{
        .kind = options.count_include_pad ? ResampleAxis::padded_window : ResampleAxis::window,
        .input = geometry.input.*along,
        .output = geometry.output.*along,
        .kernel = geometry.kernel.*along,
        .stride = geometry.stride.*along,
        .padding = geometry.padding.*along};
  };
  const ops::Resample uneven{{axis(&Size2::h), axis(&Size2::w)}};
  const bool is_even = uneven.h.always_divides_by_kernel() && uneven.w.always_divides_by_kernel();
  return apply_op(is_even ? Op(ops::AvgPool{{geometry}}) : Op(uneven), {x})[0];
}

Tensor global_avg_pool(const TensorArg& x) {
  require(x.shape().rank() == 4, "global_avg_pool takes images [N, C, H, W], not {}", x.shape().text());
  return flatten(avg_pool2d(x, {.kernel = {x.shape()[2], x.shape()[3]}}));
}

}  // namespace plumb
