#include "plumb/core/ops/resample.h"

#include <algorithm>
#include <cmath>

#include "check.h"
#include "plumb/core/functions.h"
#include "plumb/core/resize.h"

namespace plumb {
namespace {

/// Positions are float32, which counts no further.
constexpr int64_t longest_side = int64_t{1} << 24;

/// One source of one output value: where the two are in memory, the source's place in its map, and its
/// weight.
struct Link {
  int64_t x, y;
  double place, weight;
};

template <class Visit>
void for_each_link(const ops::Resampling& op, const Shape& images, const Visit& visit) {
  const int64_t channels = images[1];
  for (int64_t y = 0; y < images[0] * op.h.output * op.w.output * channels; ++y) {
    const int64_t pixel = y / channels;
    const int64_t image = pixel / (op.h.output * op.w.output);
    const auto down = op.h.sources_of<double>(pixel / op.w.output % op.h.output);
    const auto across = op.w.sources_of<double>(pixel % op.w.output);
    for (int64_t row = down.begin; row < down.end; ++row) {
      for (int64_t column = across.begin; column < across.end; ++column) {
        const int64_t place = row * op.w.input + column;
        visit(Link{(image * op.h.input * op.w.input + place) * channels + y % channels, y,
                   static_cast<double>(place), down.weight_of(row) * across.weight_of(column)});
      }
    }
  }
}

TensorType resampled_type(const ops::Resampling& op, const TensorType& from, bool forward) {
  const auto shape_with = [&](int64_t ResampleAxis::* size) {
    return from.shape.with(2, op.h.*size).with(3, op.w.*size);
  };
  require_floating(from, "the images");
  require_type(from, {shape_with(forward ? &ResampleAxis::input : &ResampleAxis::output), from.dtype},
               "the images");
  return {shape_with(forward ? &ResampleAxis::output : &ResampleAxis::input), from.dtype};
}

void require_images(std::string_view function, const Tensor& x) {
  require(x.shape().rank() == 4 && is_floating(x.dtype()),
          "{} takes floating-point images [N, C, H, W], not {}", function, x.type().text());
}

void require_output_size(std::string_view function, Size2 size) {
  require(std::min(size.h, size.w) >= 1 && std::max(size.h, size.w) <= longest_side,
          "{}: the output size must be from 1 to {}, not {}", function, longest_side, size.text());
}

ops::Resampling adaptive_windows(std::string_view function, const Tensor& x, Size2 size) {
  require_images(function, x);
  require_output_size(function, size);
  return {{ResampleAxis::adaptive, x.shape()[2], size.h}, {ResampleAxis::adaptive, x.shape()[3], size.w}};
}

/// Windows that tile the image are those of a plain pool, whose kernels are quicker and take epilogues.
std::optional<PoolOptions> as_tiles(const ops::Resampling& op) {
  const Size2 kernel{op.h.input / op.h.output, op.w.input / op.w.output};
  const bool tiles = op.h.input % op.h.output == 0 && op.w.input % op.w.output == 0;
  if (!tiles || std::max(kernel.h, kernel.w) > Window::largest_size) return std::nullopt;
  return PoolOptions{.kernel = kernel};
}

ResampleAxis interpolated_axis(const InterpolateOptions& options, int64_t input, int64_t output,
                               double Scale2::* along) {
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<float>(a) / static_cast<float>(b); };
  if (options.align_corners) {
    return {ResampleAxis::linear_between_corners, input, output,
            output > 1 ? ratio(input - 1, output - 1) : 0};
  }
  const bool is_nearest = options.mode == Interpolation::nearest;
  // PyTorch goes by the factor and not by the rounded size, but for these sizes.
  const bool by_sizes = !options.scale_factor || output == input || (is_nearest && output == 2 * input);
  return {is_nearest ? ResampleAxis::nearest : ResampleAxis::linear, input, output,
          by_sizes ? ratio(input, output) : static_cast<float>(1 / (*options.scale_factor.*along))};
}

}  // namespace

std::string ResampleAxis::text() const {
  constexpr std::array names{"nearest",          "linear",  "linear between corners",
                             "adaptive windows", "windows", "windows with padding"};
  if (!averages()) return fmt::format("{} by {}", names[kind], scale);
  if (kind == adaptive) return names[kind];
  return fmt::format("{} of {}, stride {}, padding {}", names[kind], kernel, stride, padding);
}

namespace ops {

std::string Resampling::attributes() const {
  return h.text() == w.text() ? h.text() : h.text() + "; " + w.text();
}

InputRule Resampling::input(int index, const Types& /*in*/) const {
  if (index == 0) return {InputRule::activation};
  return {InputRule::as_stored, 0, static_cast<double>(h.input * w.input)};
}

bool Resampling::runs_along(int /*input*/, int axis, const Types& /*in*/) const {
  const ResampleAxis& along = axis == 2 ? h : w;
  return axis > 1 && (along.input != along.output || along.kernel > 1);
}

Types Resample::infer(const Types& in) const { return {resampled_type(*this, in.at(0), true)}; }

void Resample::reference(Arrays& in, Arrays& out) const {
  for_each_link(*this, in[0].shape,
                [&](const Link& link) { out[0].values[link.y] += link.weight * in[0].values[link.x]; });
}

Tensors Resample::gradient(const Backward& backward) const {
  return apply_op(ResampleGrad{*this}, backward.gradients);
}

Types ResampleGrad::infer(const Types& in) const { return {resampled_type(*this, in.at(0), false)}; }

void ResampleGrad::reference(Arrays& in, Arrays& out) const {
  for_each_link(*this, in[0].shape,
                [&](const Link& link) { out[0].values[link.x] += link.weight * in[0].values[link.y]; });
}

Tensors ResampleGrad::gradient(const Backward& backward) const {
  return apply_op(Resample{*this}, backward.gradients);
}

Types AdaptiveMaxPool::infer(const Types& in) const {
  const TensorType y = resampled_type(*this, in.at(0), true);
  require(h.input * w.input <= INT32_MAX, "an image must have fewer than 2^31 pixels");
  return {y, {y.shape, DType::int32}};
}

void AdaptiveMaxPool::reference(Arrays& in, Arrays& out) const {
  std::ranges::fill(out[1].values, -1);
  for_each_link(*this, in[0].shape, [&](const Link& link) {
    const double value = in[0].values[link.x];
    if (out[1].values[link.y] < 0 || value > out[0].values[link.y] || std::isnan(value)) {
      out[0].values[link.y] = value;
      out[1].values[link.y] = link.place;
    }
  });
}

Tensors AdaptiveMaxPool::gradient(const Backward& backward) const {
  return apply_op(AdaptiveMaxPoolGrad{*this}, {backward.gradients[0], backward.outputs[1]});
}

Types AdaptiveMaxPoolGrad::infer(const Types& in) const {
  require_type(in.at(1), {in[0].shape, DType::int32}, "the winners");
  return {resampled_type(*this, in[0], false)};
}

void AdaptiveMaxPoolGrad::reference(Arrays& in, Arrays& out) const {
  for_each_link(*this, in[0].shape, [&](const Link& link) {
    if (in[1].values[link.y] == link.place) out[0].values[link.x] += in[0].values[link.y];
  });
}

}  // namespace ops

Tensor adaptive_avg_pool2d(const TensorArg& x, Size2 output_size) {
  const ops::Resampling windows = adaptive_windows("adaptive_avg_pool2d", x, output_size);
  const std::optional<PoolOptions> tiles = as_tiles(windows);
  return tiles ? avg_pool2d(x, *tiles) : apply_op(ops::Resample{windows}, {x})[0];
}

Tensor adaptive_max_pool2d(const TensorArg& x, Size2 output_size) {
  const ops::Resampling windows = adaptive_windows("adaptive_max_pool2d", x, output_size);
  const std::optional<PoolOptions> tiles = as_tiles(windows);
  return tiles ? max_pool2d(x, *tiles) : apply_op(ops::AdaptiveMaxPool{windows}, {x})[0];
}

Tensor interpolate(const TensorArg& x, const InterpolateOptions& options) {
  require_images("interpolate", x);
  require(options.size.has_value() != options.scale_factor.has_value(),
          "interpolate takes either a size or a scale_factor");
  require(!options.align_corners || options.mode == Interpolation::bilinear,
          "interpolate: align_corners is only for the mode bilinear");
  const Size2 input{x.shape()[2], x.shape()[3]};
  const auto scaled = [](int64_t side, double factor) {
    const double size = std::floor(static_cast<double>(side) * factor);
    require(size >= 1 && size <= longest_side,
            "interpolate: a scale_factor of {} makes a side of {} into {}, which must be from 1 to {}",
            factor, side, size, longest_side);
    return static_cast<int64_t>(size);
  };
  const Size2 output = options.size ? *options.size
                                    : Size2{scaled(input.h, options.scale_factor->h),
                                            scaled(input.w, options.scale_factor->w)};
  require_output_size("interpolate", output);
  return apply_op(ops::Resample{{interpolated_axis(options, input.h, output.h, &Scale2::h),
                                 interpolated_axis(options, input.w, output.w, &Scale2::w)}},
                  {x})[0];
}

}  // namespace plumb
