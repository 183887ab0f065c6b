#include "verify/sampled_product.h"

#include <fmt/core.h>

#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/reference.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

/// The reference takes a few hundredths of a second over these.
constexpr double affordable_flops = 3e7;
/// The first index, the last, and one between.
constexpr double fewest_picks = 3;

/// A product with fewer values along axes 0 and 1 of its result.
struct Narrowed {
  Op op;
  /// Axis i of the result runs along this axis of input i.
  std::array<int, 2> axes;
};

std::optional<Narrowed> narrowed(const Op& op, int64_t rows, int64_t columns) {
  if (const auto* matmul = op.as<ops::MatMul>())
    return Narrowed{op, {matmul->transpose_a ? 1 : 0, matmul->transpose_b ? 0 : 1}};
  using Size = int64_t ConvGeometry::*;
  const auto resized = [&](auto conv, Size first, Size second, std::array<int, 2> axes) {
    conv.geometry.*first = rows;
    conv.geometry.*second = columns;
    return conv.geometry.groups == 1 ? std::optional(Narrowed{conv, axes}) : std::nullopt;
  };
  if (const auto* conv = op.as<ops::Conv2d>())
    return resized(*conv, &ConvGeometry::batch, &ConvGeometry::filters, {0, 0});
  if (const auto* conv = op.as<ops::Conv2dGradInput>())
    return resized(*conv, &ConvGeometry::batch, &ConvGeometry::channels, {0, 1});
  if (const auto* conv = op.as<ops::Conv2dGradWeight>())
    return resized(*conv, &ConvGeometry::filters, &ConvGeometry::channels, {1, 1});
  return std::nullopt;
}

/// About `wanted` indices, one from each of as many equal stretches. Both ends are among them.
std::vector<int64_t> pick(int64_t size, double wanted) {
  const int64_t count = std::min(size, static_cast<int64_t>(std::max(wanted, fewest_picks)));
  Random random(size);
  std::vector<int64_t> picks(count);
  for (int64_t index = 1; index < count; ++index) {
    const int64_t first = index * size / count;
    picks[index] = first + random.below((index + 1) * size / count - first);
  }
  picks.back() = size - 1;
  return picks;
}

Tensor select(const Tensor& tensor, int axis, const std::vector<int64_t>& picks) {
  const Shape& shape = tensor.shape();
  Tensor selected = Tensor::empty({shape.with(axis, std::ssize(picks)), tensor.dtype()});
  const size_t run = shape.strides()[axis] * size_of(tensor.dtype());
  const auto* from = static_cast<const std::byte*>(tensor.storage()->data());
  auto* to = static_cast<std::byte*>(selected.storage()->data());
  for (size_t outer = 0; outer < tensor.type().bytes(); outer += run * shape[axis]) {
    for (const int64_t index : picks) to = std::copy_n(from + outer + index * run, run, to);
  }
  return selected;
}

std::optional<int64_t> first_not_finite(const Tensor& tensor) {
  constexpr int64_t piece = 8192;
  const auto* bytes = static_cast<const std::byte*>(tensor.storage()->data());
  const int64_t count = tensor.shape().count();
  for (int64_t first = 0; first < count; first += piece) {
    const TensorType type{{std::min(piece, count - first)}, tensor.dtype()};
    const std::vector<double> values = to_array(type, bytes + first * size_of(type.dtype)).values;
    const auto found = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
    if (found != values.end()) return first + (found - values.begin());
  }
  return std::nullopt;
}

}  // namespace

std::optional<SampledProduct> SampledProduct::of(const NodeInputs& given, double tolerance) {
  if (given.node.flops() <= affordable_flops || given.node.outputs.size() != 1) return std::nullopt;
  const Shape& shape = given.node.outputs[0].shape;
  const double crossings = affordable_flops / given.node.flops() * static_cast<double>(shape[0] * shape[1]);
  Picks picks{pick(shape[0], std::max(std::sqrt(crossings), crossings / static_cast<double>(shape[1]))), {}};
  picks[1] = pick(shape[1], crossings / static_cast<double>(picks[0].size()));
  const std::optional<Narrowed> small = narrowed(given.node.op, std::ssize(picks[0]), std::ssize(picks[1]));
  if (!small) return std::nullopt;

  NodeInputs sample = without_views(given);
  Node& node = sample.node;
  node.op = small->op;
  const auto narrow = [&](Tensor& tensor, Value& value, int axis, int result_axis) {
    if (!tensor.defined()) return;
    tensor = select(tensor, axis, picks[result_axis]);
    value.shape = tensor.shape();
  };
  for (const int axis : {0, 1}) {
    narrow(sample.inputs[axis], node.inputs[axis], small->axes[axis], axis);
    for (size_t index = node.own_inputs(); index < node.inputs.size(); ++index)
      narrow(sample.inputs[index], node.inputs[index], axis, axis);
    node.outputs[0].shape = node.outputs[0].shape.with(axis, std::ssize(picks[axis]));
  }
  constexpr int bias = 2;
  if (node.own_inputs() > bias) narrow(sample.inputs[bias], node.inputs[bias], 0, 1);
  const NodeRun run = run_on_reference(std::move(sample));
  return SampledProduct(std::move(picks), Expectation(run, run.outputs[0], norm_of_terms(run), tolerance));
}

std::optional<std::string> SampledProduct::fault_in(const Tensor& result) const {
  if (const std::optional<int64_t> offset = first_not_finite(result))
    return fmt::format("in output 0, the value at offset {} was not written, or is not finite", *offset);
  const std::optional<std::string> fault =
      expected_.fault_in(select(select(result, 0, picks_[0]), 1, picks_[1]));
  return fault ? std::optional("in a sample of output 0, " + *fault) : std::nullopt;
}

}  // namespace plumb::verify
