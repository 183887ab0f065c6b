#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fmt/core.h>
#include <functional>
#include <gmock/gmock.h>
#include <limits>
#include <string>
#include <vector>

#include "plumb/core/random.h"
#include "plumb/core/tensor.h"

namespace plumb::test {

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

/// 0, 1, 2, ... in PyTorch's order.
inline Tensor counting(const Shape& shape) {
  return generate(shape, [next = 0]() mutable { return next++; });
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

/// Finite values may differ by `tolerance`; the others must match.
inline ::testing::AssertionResult near(const std::vector<double>& actual, const std::vector<double>& expected,
                                       double tolerance) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << fmt::format("{} values, not {}", actual.size(), expected.size());
  }
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool same = actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
    if (same || std::abs(actual[i] - expected[i]) <= tolerance) continue;
    if (wrong++ == 0) first = i;
  }
  if (wrong == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << fmt::format(
             "{} of {} values are off by more than {:.3g}; the first, at {}, is {:.9g} and not {:.9g}", wrong,
             actual.size(), tolerance, first, actual[first], expected[first]);
}

inline ::testing::AssertionResult holds(const Tensor& actual, const std::vector<double>& expected,
                                        double tolerance = 0) {
  return near(values_of(actual), expected, tolerance);
}

/// Of two host tensors.
inline bool same_bits(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && std::memcmp(a.storage()->data(), b.storage()->data(), a.type().bytes()) == 0;
}

/// Whether the calling thread's arithmetic does.
inline bool keeps_denormals() {
  const volatile float smallest = std::numeric_limits<float>::min();
  const volatile float half = smallest / 2;
  return half != 0;
}

/// Whether `call` throws an InputError whose message has every one of `words`.
inline ::testing::AssertionResult refuses(const std::function<void()>& call,
                                          const std::vector<std::string>& words) {
  try {
    call();
  } catch (const InputError& error) {
    const std::string message = error.what();
    for (const std::string& word : words) {
      if (message.find(word) == std::string::npos) {
        return ::testing::AssertionFailure() << fmt::format("'{}' is missing from: {}", word, message);
      }
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace plumb::test
