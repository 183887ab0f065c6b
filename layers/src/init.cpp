#include "plumb/layers/init.h"

#include <cmath>
#include <numbers>

namespace plumb {
namespace {

/// In (0, 1), from the top 23 of 32 bits, so that the half step is exact.
float unit_interval(uint32_t bits) { return (static_cast<float>(bits >> 9) + 0.5F) * 0x1p-23F; }

/// Each 64-bit number gives two uniform values, from which `transform` makes two of the tensor's.
template <class Transform>
Tensor fill_in_pairs(const Shape& shape, uint64_t seed, const Transform& transform) {
  const Tensor tensor = Tensor::empty({shape, DType::float32});
  const std::span<float> values = tensor.data();
  for (size_t i = 0; i < values.size(); i += 2) {
    const uint64_t bits = random_at(seed, i / 2);
    const auto [first, second] = transform(unit_interval(static_cast<uint32_t>(bits)),
                                           unit_interval(static_cast<uint32_t>(bits >> 32)));
    values[i] = first;
    if (i + 1 < values.size()) values[i + 1] = second;
  }
  return tensor;
}

/// The weights that share the size of `axis`: fan-in for axis 0, fan-out for axis 1.
double fan(const Shape& weight, int axis) {
  return static_cast<double>(weight.count()) / static_cast<double>(weight[axis]);
}

}  // namespace

Tensor random_uniform(const Shape& shape, double bound, Random& random) {
  return fill_in_pairs(shape, random.bits(), [width = static_cast<float>(2 * bound)](float u, float v) {
    return std::pair{(u - 0.5F) * width, (v - 0.5F) * width};
  });
}

Tensor random_normal(const Shape& shape, double deviation, Random& random) {
  // The Box-Muller transform.
  return fill_in_pairs(shape, random.bits(), [scale = static_cast<float>(deviation)](float u, float v) {
    const float radius = scale * std::sqrt(-2 * std::log(u));
    const float angle = 2 * std::numbers::pi_v<float> * v;
    return std::pair{radius * std::cos(angle), radius * std::sin(angle)};
  });
}

Tensor initial_weight(const Shape& shape, Init init, Random& random) {
  const double in = fan(shape, 0), out = fan(shape, 1);
  switch (init) {
    case Init::pytorch:
      return random_uniform(shape, std::sqrt(1 / in), random);
    case Init::glorot_uniform:
      return random_uniform(shape, std::sqrt(6 / (in + out)), random);
    case Init::glorot_normal:
      return random_normal(shape, std::sqrt(2 / (in + out)), random);
    case Init::he_uniform:
      return random_uniform(shape, std::sqrt(6 / in), random);
    case Init::he_normal:
      return random_normal(shape, std::sqrt(2 / in), random);
    case Init::lecun_normal:
      return random_normal(shape, std::sqrt(1 / in), random);
  }
  throw InputError("unknown initialiser");
}

Tensor initial_bias(const Shape& weight_shape, Init init, Random& random) {
  const Shape shape{weight_shape[0]};
  if (init != Init::pytorch) return Tensor::zeros(shape);
  return random_uniform(shape, std::sqrt(1 / fan(weight_shape, 0)), random);
}

}  // namespace plumb
