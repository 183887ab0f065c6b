#pragma once

#include <algorithm>
#include <cmath>
#include <fmt/core.h>
#include <functional>
#include <gmock/gmock.h>
#include <string>
#include <vector>

#include "verify/values.h"

namespace plumb::test {

using verify::floats;
using verify::generate;
using verify::infinity;
using verify::integers;
using verify::max_norm;
using verify::not_a_number;
using verify::random_normal;
using verify::same_bits;
using verify::values_of;

/// 0, 1, 2, ... in PyTorch's order.
inline Tensor counting(const Shape& shape) {
  return generate(shape, [next = 0]() mutable { return next++; });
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
