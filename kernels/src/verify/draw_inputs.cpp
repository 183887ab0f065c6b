#include "verify/draw_inputs.h"

#include <algorithm>
#include <cmath>

#include "plumb/core/ops/pooling.h"
#include "plumb/core/random.h"
#include "plumb/core/reference.h"

namespace plumb::verify {
namespace {

Array draw_array(const Shape& shape, const InputRule& range, Random& random) {
  Array array(shape);
  for (double& value : array.values) value = random.uniform(range.low, range.high);
  return array;
}

/// Those of a few random images, so that none lies in the padding.
Array draw_winners(PoolGeometry geometry, Random& random) {
  geometry.batch = std::min<int64_t>(geometry.batch, 3);
  Arrays maps{draw_array(geometry.x_shape(), {InputRule::activation}, random)};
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

Tensor draw_tensor(const TensorType& type, const InputRule& range, Random& random) {
  // Copying is far quicker than drawing. A prime period lines up with no row.
  constexpr int64_t period = 65'521;
  return to_tensor(draw_array({std::min(type.shape.count(), period)}, range, random), type);
}

Tensor draw_mask(const TensorType& type, Random& random) {
  return draw_tensor({type.shape, DType::uint8}, {InputRule::as_stored, 0, 2}, random).to(DType::boolean);
}

Tensor draw_input(const Node& node, int input, Random& random) {
  const Value& value = node.inputs[input];
  if (const auto* pool = node.op.as<ops::MaxPoolGrad>(); pool != nullptr && input == 1)
    return to_tensor(draw_winners(pool->geometry, random), value);
  const InputRule rule = node.rule_for(input);
  if (value.dtype == DType::boolean) return draw_mask(value.buffer(), random);
  if (rule.role != InputRule::index) return draw_tensor(value.buffer(), rule, random);
  Array array = draw_array(value.buffer().shape, rule, random);
  if (rule.ignored) array.values.back() = static_cast<double>(*rule.ignored);
  // The last class or token, or a row of full length.
  array.values[value.offset()] = rule.high - 1;
  return to_tensor(array, value.buffer());
}

}  // namespace

NodeInputs draw_inputs(const Node& node) {
  Random random(0);
  NodeInputs drawn{node, {}};
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    drawn.inputs.push_back(node.inputs[input].present() ? draw_input(node, input, random) : Tensor());
  }
  return drawn;
}

}  // namespace plumb::verify
