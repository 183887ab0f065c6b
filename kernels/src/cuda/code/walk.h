#pragma once

#include <bit>

#include "plumb/core/shape.h"

namespace plumb::cuda {

/// Divides by multiplying (Granlund and Montgomery), since a GPU has no instruction for integer division.
class Divisor {
 public:
  struct Result {
    int64_t quotient, remainder;
  };

  Divisor() = default;
  constexpr explicit Divisor(int64_t value)
      : value_(value),
        shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(value - 1)))),
        multiplier_(static_cast<uint64_t>((((Wide{1} << shift_) - value) << 64) / value) + 1) {}

  constexpr int64_t value() const { return value_; }
  /// Exact for every `number` that is not negative.
  constexpr Result divide(int64_t number) const {
    const auto bits = static_cast<uint64_t>(number);
    const auto high = static_cast<uint64_t>(Wide{bits} * multiplier_ >> 64);
    const auto quotient = static_cast<int64_t>((high + bits) >> shift_);
    return {quotient, number - quotient * value_};
  }

 private:
  using Wide = __uint128_t;

  int64_t value_ = 1;
  int shift_ = 0;
  uint64_t multiplier_ = 1;
};

/// Takes a position in a dense array to an offset in another, strided one.
struct Walk {
  struct Axis {
    Divisor size{};
    int64_t stride = 0;
  };

  constexpr int64_t offset(int64_t position) const {
    int64_t total = 0;
    for (int axis = 0; axis < rank - 1; ++axis) {
      const Divisor::Result split = axes[axis].size.divide(position);
      total += split.remainder * axes[axis].stride;
      position = split.quotient;
    }
    return total + position * axes[rank - 1].stride;
  }

  /// Innermost first.
  Axis axes[Shape::max_rank];
  int rank = 1;
};

}  // namespace plumb::cuda
