#include "plumb/core/ops/convolution.h"

#include "check.h"
#include "ops/taps.h"
#include "plumb/core/functions.h"
#include "plumb/core/indexing.h"
#include "plumb/core/precision.h"

namespace plumb {
namespace {

/// Calls visit(x, weight, y) with the three values of every product in the convolution.
template <class Visit>
void for_each_product(const ConvGeometry& geometry, Array& x, Array& weight, Array& y, const Visit& visit) {
  const int64_t group_channels = geometry.channels / geometry.groups;
  const int64_t group_filters = geometry.filters / geometry.groups;
  for (int64_t n = 0; n < geometry.batch; ++n) {
    for (int64_t k = 0; k < geometry.filters; ++k) {
      const int64_t first_channel = k / group_filters * group_channels;
      for_each_tap(geometry, [&](const Tap& tap) {
        for (int64_t c = 0; c < group_channels; ++c) {
          visit(x(n, first_channel + c, tap.h, tap.w), weight(k, c, tap.r, tap.s), y(n, k, tap.y, tap.x));
        }
      });
    }
  }
}

DType require_operands(const Types& in, const Shape& first, const Shape& second) {
  require_floating(in.at(0), "the first operand");
  require_type(in[0], {first, in[0].dtype}, "the first operand");
  require_type(in.at(1), {second, in[0].dtype}, "the second operand");
  return in[0].dtype;
}

}  // namespace

ConvGeometry ConvGeometry::of(const Shape& x, const Shape& weight, const ConvOptions& options) {
  try {
    require(x.rank() == 4 && weight.rank() == 4, "it takes images [N, C, H, W] and filters [K, C, H, W]");
    require(options.groups >= 1 && x[1] % options.groups == 0 && weight[0] % options.groups == 0,
            "{} groups do not divide {} channels and {} filters", options.groups, x[1], weight[0]);
    require(x[1] / options.groups == weight[1],
            "the filters take {} channels, and a group of the input has {}", weight[1],
            x[1] / options.groups);
    return {
        Window::over({x[2], x[3]}, {weight[2], weight[3]}, options.stride, options.padding, options.dilation),
        x[0], x[1], weight[0], options.groups};
  } catch (const InputError& error) {
    throw InputError(fmt::format("conv2d({}, {}): {}", x.text(), weight.text(), error.what()));
  }
}

namespace ops {

double Convolution::flops(const Types& /*in*/, const Types& /*out*/) const {
  return 2.0 * static_cast<double>(geometry.batch * geometry.output.area()) *
         static_cast<double>(geometry.weight_shape().count());
}

std::string Convolution::attributes() const {
  return geometry.text() + (geometry.groups > 1 ? fmt::format(", {} groups", geometry.groups) : "");
}

Types Conv2d::infer(const Types& in) const {
  const DType dtype = require_operands(in, geometry.x_shape(), geometry.weight_shape());
  require_optional(in.at(2), {{geometry.filters}, dtype}, "the bias");
  return {{geometry.y_shape(), dtype}};
}

void Conv2d::reference(Arrays& in, Arrays& out) const {
  for_each_product(geometry, in[0], in[1], out[0],
                   [](double x, double weight, double& y) { y += x * weight; });
  if (!in[2].present()) return;
  for (size_t i = 0; i < out[0].values.size(); ++i) out[0].values[i] += in[2].values[i % geometry.filters];
}

Tensors Conv2d::gradient(const Backward& backward) const {
  const Tensor& dy = backward.gradients[0];
  // The input's gradient comes last, so that it is still in cache when the layer below reads it.
  const Tensor dbias = backward.inputs[2].defined() ? sum(dy, {0, 2, 3}) : Tensor();
  const Tensor dweight = apply_op(Conv2dGradWeight{*this}, {dy, backward.inputs[0]})[0];
  return {apply_op(Conv2dGradInput{*this}, {dy, backward.inputs[1]})[0], dweight, dbias};
}

Types Conv2dGradInput::infer(const Types& in) const {
  return {{geometry.x_shape(), require_operands(in, geometry.y_shape(), geometry.weight_shape())}};
}

void Conv2dGradInput::reference(Arrays& in, Arrays& out) const {
  for_each_product(geometry, out[0], in[1], in[0],
                   [](double& dx, double weight, double dy) { dx += weight * dy; });
}

Tensors Conv2dGradInput::gradient(const Backward& backward) const {
  const Tensor& ddx = backward.gradients[0];
  return {apply_op(Conv2d{*this}, {ddx, backward.inputs[1], {}})[0],
          apply_op(Conv2dGradWeight{*this}, {backward.inputs[0], ddx})[0]};
}

Types Conv2dGradWeight::infer(const Types& in) const {
  return {{geometry.weight_shape(), require_operands(in, geometry.y_shape(), geometry.x_shape())}};
}

void Conv2dGradWeight::reference(Arrays& in, Arrays& out) const {
  for_each_product(geometry, in[1], out[0], in[0],
                   [](double x, double& dweight, double dy) { dweight += x * dy; });
}

}  // namespace ops

Tensor conv1d(const TensorArg& x, const Tensor& weight, const Tensor& bias, const ConvOptions1d& options) {
  try {
    require(x.shape().rank() == 3 && weight.shape().rank() == 3,
            "it takes sequences [N, C, L] and filters [K, C / groups, width]");
    return squeeze(conv2d(unsqueeze(x, 2), unsqueeze(weight, 2), bias,
                          {{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups}),
                   2);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("conv1d({}, {}): {}", x.shape().text(), weight.shape().text(), error.what()));
  }
}

Tensor conv2d(const TensorArg& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return apply_op(ops::Conv2d{{ConvGeometry::of(x.shape(), weight.shape(), options)}}, {x, weight, bias})[0];
}

Tensor conv_transpose2d(const TensorArg& x, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options, Size2 output_padding) {
  const Shape& in = x.shape();
  const Shape& filters = weight.shape();
  const std::string call = fmt::format("conv_transpose2d({}, {})", in.text(), filters.text());
  require(in.rank() == 4 && filters.rank() == 4 && in[1] == filters[0] && options.groups >= 1 &&
              options.groups <= in[1],
          "{}: it takes images [N, C, H, W] and filters [C, K / groups, H, W]", call);
  const auto side = [&](int axis, int64_t Size2::* along) {
    const int64_t stride = options.stride.*along;
    // Before the arithmetic, which could overflow.
    for (const int64_t given : {stride, options.padding.*along, options.dilation.*along}) {
      require(given >= 0 && given <= Window::largest_size,
              "{}: a stride, padding or dilation may be neither negative nor above {}, as {} is", call,
              Window::largest_size, given);
    }
    const int64_t extra = output_padding.*along;
    require(extra >= 0 && extra < std::max(stride, options.dilation.*along),
            "{}: the output padding must be from 0 to below the stride or the dilation", call);
    const int64_t size = (in[axis] - 1) * stride - 2 * (options.padding.*along) +
                         options.dilation.*along * (filters[axis] - 1) + extra + 1;
    require(size >= 1, "{}: the padding leaves no output", call);
    return size;
  };
  const Shape out{in[0], filters[1] * options.groups, side(2, &Size2::h), side(3, &Size2::w)};
  require_optional(widened(bias.type()), widened({{out[1]}, x.dtype()}), call + ": the bias");
  const ConvGeometry geometry = ConvGeometry::of(out, filters, options);
  // An output padding of a stride or more makes room for windows that `x` has no values for.
  const Size2 more{geometry.output.h - in[2], geometry.output.w - in[3]};
  const Tensor whole = more == 0 ? Tensor(x) : pad(x, {0, more.w, 0, more.h});
  const Tensor y = apply_op(ops::Conv2dGradInput{{geometry}}, {whole, weight})[0];
  return bias.defined() ? y + reshape(bias, {1, out[1], 1, 1}) : y;
}

}  // namespace plumb
