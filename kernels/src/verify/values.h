#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "plumb/core/random.h"
#include "plumb/core/tensor.h"

namespace plumb::verify {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

inline Tensor floats(const Shape& shape, const std::vector<float>& values) {
  return Tensor::from(shape, values);
}
inline Tensor integers(const Shape& shape, const std::vector<int64_t>& values) {
  return Tensor::from(shape, values);
}

/// Calls next() for each value, in PyTorch's order. It may be used inside a trace.
template <class T = float, class Next>
Tensor generate(const Shape& shape, Next next) {
  std::vector<T> values(shape.count());
  for (T& value : values) value = static_cast<T>(next());
  return Tensor::from(shape, values);
}

template <class T = float>
Tensor random_normal(const Shape& shape, Random& random, double deviation = 1) {
  return generate<T>(shape, [&] { return deviation * random.normal(); });
}

/// In PyTorch's order, whatever the element type.
inline std::vector<double> values_of(const Tensor& tensor) {
  return tensor.to(DType::float64).to_vector<double>();
}

/// The largest finite magnitude.
inline double max_norm(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

/// Of two host tensors.
inline bool same_bits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && std::memcmp(a.storage()->data(), b.storage()->data(), a.type().bytes()) == 0;
}

}  // namespace plumb::verify
