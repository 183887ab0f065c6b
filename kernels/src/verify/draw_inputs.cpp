#include "verify/draw_inputs.h"

#include <algorithm>
#include <cmath>

#include "fused_ops.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/gather.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/pooling.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/ops/update.h"
#include "plumb/core/random.h"
#include "plumb/core/reference.h"

namespace plumb::verify {
namespace {

/// From `low` up to `high`, which is left out unless they are equal.
struct Range {
  double low = -1;
  double high = 1;
};

bool is_update(const Op& op) { return op.is<ops::Update, ops::UpdateAndCast>(); }

/// Variances, divisors, rates and moments.
bool must_be_positive(const Op& op, int input) {
  if (const auto* unary = op.as<ops::Unary>())
    return unary->kind == ops::Unary::log || unary->kind == ops::Unary::sqrt;
  if (const auto* binary = op.as<ops::Binary>())
    return binary->kind == ops::Binary::power || (binary->kind == ops::Binary::divide && input == 1);
  if (op.is<ops::BatchNorm, ops::BatchNormGrad, ops::BatchNormReluGrad, ops::LayerNormGrad>())
    return input == 4;
  if (op.is<ops::GatherImages>()) return input == ops::GatherImages::deviations;
  return op.is<ops::BeginStep>() || (is_update(op) && input < ops::Update::first_weight);
}

/// How many terms each sum that this input is the weight of has. 1 for other inputs.
double fan_in(const Node& node, int input) {
  if (node.op.is<ops::Recurrent, ops::RecurrentGrad>()) {
    const bool is_weight = input == ops::Recurrence::weight_ih || input == ops::Recurrence::weight_hh;
    return is_weight ? static_cast<double>(node.inputs[input].shape[1]) : 1;
  }
  if (input != 1 || node.flops() == 0) return 1;
  return node.flops() / 2 / static_cast<double>(node.outputs[0].shape.count());
}

Range range_of(const Node& node, int input) {
  const DType dtype = node.inputs[input].dtype;
  if (dtype == DType::uint8) return {0, 256};
  if (node.op.is<ops::GatherImages>() && input == ops::GatherImages::crops) return {0, 2};
  if (is_update(node.op) && input == ops::Update::skip) return {0, 0};
  if (node.op.is<ops::BeginStep>() && input >= ops::BeginStep::loss_scale) return {4, 4};
  // Step counts and keys.
  if (!is_floating(dtype)) return {1, 9};
  // Any mean square in this range is above the square of any mean in it.
  if (must_be_positive(node.op, input)) return {0.2, 0.4};
  const double size = 1 / std::sqrt(fan_in(node, input));
  return {-size, size};
}

Array draw_array(const Shape& shape, Range range, Random& random) {
  Array array(shape);
  for (double& value : array.values) value = random.uniform(range.low, range.high);
  return array;
}

/// Those of a few random images, so that none lies in the padding.
Array draw_winners(PoolGeometry geometry, Random& random) {
  geometry.batch = std::min<int64_t>(geometry.batch, 3);
  Arrays maps{draw_array(geometry.x_shape(), {}, random)};
  Arrays results(2, Array(geometry.y_shape()));
  ops::MaxPool{{geometry}}.reference(maps, results);
  return results[1];
}

/// An array that is shorter than the tensor is repeated.
Tensor to_tensor(const Array& array, const TensorType& type) {
  Tensor tensor = Tensor::empty(type);
  auto* bytes = static_cast<std::byte*>(tensor.storage()->data());
  from_array(array, type.dtype, bytes);
  const size_t period = array.values.size() * size_of(type.dtype);
  for (size_t filled = period; filled < type.bytes(); filled += period)
    std::copy_n(bytes, std::min(period, type.bytes() - filled), bytes + filled);
  return tensor;
}

Tensor draw_tensor(const TensorType& type, Range range, Random& random) {
  // Copying is far quicker than drawing. A prime period lines up with no row.
  constexpr int64_t period = 65'521;
  return to_tensor(draw_array({std::min(type.shape.count(), period)}, range, random), type);
}

Tensor draw_input(const Node& node, int input, Random& random) {
  if (const auto* group = node.op.as<ops::Group>()) {
    const ops::Group::Member& member =
        *std::prev(std::ranges::upper_bound(group->members, input, std::less{}, [](const auto& each) {
          return static_cast<int>(each.first_input);
        }));
    return draw_input(member.of(node), input - static_cast<int>(member.first_input), random);
  }
  const Value& value = node.inputs[input];
  if (const auto* pool = node.op.as<ops::MaxPoolGrad>(); pool != nullptr && input == 1)
    return to_tensor(draw_winners(pool->geometry, random), value);
  const std::optional<IndexInput> indices = node.op.indices(node.input_types());
  if (!indices || indices->input != input) return draw_tensor(value, range_of(node, input), random);
  Array array = draw_array(value.shape, {0, static_cast<double>(indices->limit)}, random);
  // The last class or token, or a row of full length.
  array.values[0] = static_cast<double>(indices->limit - 1);
  return to_tensor(array, value);
}

}  // namespace

NodeInputs draw_inputs(const Node& node) {
  Random random(0);
  const auto draw_operand = [&](const Value& value) {
    return value.present() ? draw_tensor(value, {}, random) : Tensor();
  };
  NodeInputs drawn{node, {}, draw_operand(node.epilogue.addend), draw_operand(node.epilogue.gate)};
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    drawn.inputs.push_back(node.inputs[input].present() ? draw_input(node, input, random) : Tensor());
  }
  return drawn;
}

}  // namespace plumb::verify
