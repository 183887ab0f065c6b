#include "verify/repeated_channels.h"

#include <cstring>
#include <utility>

#include "fused_ops.h"
#include "plumb/core/ops/convolution.h"
#include "verify/repeated_rows.h"

namespace plumb::verify {
namespace {

/// A prime, which lines up with no pack or strip.
constexpr int64_t distinct_channels = 7;
constexpr int64_t values_worth_repeating = 1 << 17;

/// Of an operand that every channel reads whole.
constexpr int no_axis = -1;

/// How an op treats the channels of its result.
struct ChannelWise {
  /// For the distinct channels alone.
  Op op;
  /// Where the first two inputs and the results have them. Other operands are like the results.
  std::array<int, 2> input_axes{1, 1};
  int result_axis = 1;
};

template <class Windowed, class Geometry>
Op narrowed(Windowed op, int64_t Geometry::* channels) {
  op.geometry.*channels = distinct_channels;
  return op;
}

template <class... Pools>
std::optional<ChannelWise> channel_wise_pool(const Op& op) {
  std::optional<ChannelWise> found;
  const auto attempt = [&](const auto* pool) {
    if (pool != nullptr) found = ChannelWise{narrowed(*pool, &PoolGeometry::channels)};
  };
  (attempt(op.as<Pools>()), ...);
  return found;
}

std::optional<ChannelWise> channel_wise(const Op& op) {
  if (op.is<ops::BatchNorm, ops::BatchNormGrad, ops::BatchNormReluGrad>()) return ChannelWise{op};
  if (const auto* conv = op.as<ops::Conv2d>(); conv != nullptr && conv->geometry.groups == 1)
    return ChannelWise{narrowed(*conv, &ConvGeometry::filters), {no_axis, 0}};
  if (const auto* conv = op.as<ops::Conv2dGradInput>(); conv != nullptr && conv->geometry.groups == 1)
    return ChannelWise{narrowed(*conv, &ConvGeometry::channels), {no_axis, 1}};
  if (const auto* conv = op.as<ops::Conv2dGradWeight>(); conv != nullptr && conv->geometry.groups == 1)
    return ChannelWise{narrowed(*conv, &ConvGeometry::filters), {1, no_axis}, 0};
  return channel_wise_pool<ops::MaxPool, ops::ReluMaxPool, ops::MaxPoolGrad, ops::AvgPool, ops::AvgPoolGrad>(
      op);
}

/// A vector has nothing but channels.
int axis_in(const Shape& shape, int axis) { return shape.rank() == 1 ? 0 : axis; }

/// Fills `to` along an axis with the leading channels of `from`, over and over.
void copy_channels(const Tensor& from, const Tensor& to, int axis) {
  axis = axis_in(to.shape(), axis);
  const size_t channel_bytes = to.shape().strides()[axis] * size_of(to.dtype());
  const size_t period = distinct_channels * channel_bytes;
  const size_t from_bytes = from.shape()[axis] * channel_bytes;
  const size_t to_bytes = to.shape()[axis] * channel_bytes;
  const auto* source = static_cast<const std::byte*>(from.storage()->data());
  auto* row = static_cast<std::byte*>(to.storage()->data());
  for (const std::byte* end = row + to.type().bytes(); row < end; row += to_bytes, source += from_bytes) {
    std::memcpy(row, source, period);
    for (size_t filled = period; filled < to_bytes; filled *= 2)
      std::memcpy(row + filled, row, std::min(filled, to_bytes - filled));
  }
}

}  // namespace

NodeRun run_on_repeated_channels(NodeInputs given) {
  const std::optional<ChannelWise> channels = channel_wise(given.node.op);
  if (!channels) return run_on_repeated_rows(std::move(given));
  const int result_axis = channels->result_axis;
  const Shape& result = given.node.outputs[0].shape;
  if (std::max(result.count(), given.node.inputs[0].shape.count()) < values_worth_repeating ||
      result[result_axis] <= distinct_channels)
    return run_on_repeated_rows(std::move(given));

  NodeInputs few = given;
  few.node.op = channels->op;
  const auto for_each_input = [&](const auto& visit) {
    const auto visit_if_cut = [&](const Tensor& whole, Tensor& part, Value& value, int axis) {
      if (whole.defined() && axis != no_axis) visit(whole, part, value, axis);
    };
    for (size_t index = 0; index < given.inputs.size(); ++index)
      visit_if_cut(given.inputs[index], few.inputs[index], few.node.inputs[index],
                   index < 2 ? channels->input_axes[index] : result_axis);
  };
  const auto narrow = [](Value& value, int axis) {
    value.shape = value.shape.with(axis_in(value.shape, axis), distinct_channels);
  };
  for_each_input([&](const Tensor& whole, Tensor& part, Value& value, int axis) {
    narrow(value, axis);
    part = Tensor::empty(value);
    copy_channels(whole, part, axis);
  });
  for (Value& output : few.node.outputs) narrow(output, result_axis);

  // This overwrites rows, so the whole inputs are made from the parts afterwards.
  const NodeRun narrow_run = run_on_repeated_rows(few);
  for_each_input([](const Tensor& whole, const Tensor& part, const Value& /*value*/, int axis) {
    copy_channels(part, whole, axis);
  });

  NodeRun run{given};
  const auto widen = [&](const Tensor& part, const Value& value) {
    if (!part.defined()) return Tensor();
    Tensor whole = Tensor::empty(value);
    copy_channels(part, whole, result_axis);
    return whole;
  };
  std::ranges::transform(narrow_run.outputs, given.node.outputs, std::back_inserter(run.outputs), widen);
  std::ranges::transform(narrow_run.written, given.node.inputs, std::back_inserter(run.written), widen);
  return run;
}

}  // namespace plumb::verify
