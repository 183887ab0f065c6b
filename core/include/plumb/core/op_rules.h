#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "plumb/core/shape.h"

// What an op says of itself, so that no pass or check keeps a list of ops. See Op.

namespace plumb {

/// How an op takes part in a 16-bit precision, which follows PyTorch's autocast on CUDA.
struct Rounding {
  enum Kind : uint8_t {
    /// Its activations are rounded to 16 bits, and so are its results.
    product,
    /// Its results have 16 bits if all its activations that are not scalars have.
    promote,
    /// Its results are float32: autocast's float32 list.
    widen,
    /// Its activations and results all have one type: that of the input it writes, or else the widest.
    move,
    /// Its first result is float32. The second, the gradient of its first input, is rounded to that one's
    /// type
    /// only once it has been scaled.
    loss,
    /// Its results keep the types that infer() gives.
    none,
  };
  static constexpr int all = INT32_MAX;

  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Rounding(Kind rule, int leading = 1) : kind(rule), results(leading) {}

  /// Under every rule but `product` and `move`, kernels must read any mix of floating types. Under `promote`
  /// and `widen` they must write any too, since a result that only products read is rounded as it is stored.
  Kind kind;
  /// How many leading results the rule is for. The others, such as statistics, stay float32.
  int results;
};

/// How an op's kernels need its operands and results to lie in memory. Where they do not, a pass copies them.
enum class Layout : uint8_t {
  /// Dense, and as a Tensor is stored: channels-last for rank 4, and otherwise row-major.
  as_tensor,
  /// Dense and row-major, whatever the rank.
  row_major,
  /// Dense, with the axes in any order, which is the same for all of one rank.
  same_order,
  /// An input has any strides, so long as its rows or its columns are contiguous. Results are row-major.
  matrices,
  /// An input has any strides, 0 included. A result is dense, with its axes in the order of an input's.
  strided,
  /// The same, but its kernels are much quicker on contiguous rows, so an activation that has none is copied.
  strided_rows,
  /// It has no kernel: its readers find the values in its input's buffer.
  view,
};

/// What one input is to an op.
struct InputRule {
  enum Role : uint8_t {
    /// The op's Rounding applies to it.
    activation,
    /// Read in whatever type it has: a norm's weight, a statistic, a target, a key.
    as_stored,
    /// Cast to float32 if it has 16 bits.
    float32,
    /// int64 places, which are checked on the host if they are a step's input. A kernel that meets a bad one
    /// must stay within its operands.
    index,
  };

  static constexpr InputRule indices(int64_t limit, std::string_view meaning,
                                     std::optional<int64_t> ignored = std::nullopt) {
    return {index, 0, static_cast<double>(limit), meaning, ignored};
  }
  /// For variances, divisors, rates and moments. Any mean square in its range is above any squared mean.
  static constexpr InputRule positive(Role role) { return {role, 0.2, 0.4}; }
  /// For step counts and keys.
  static constexpr InputRule counter() { return {as_stored, 1, 9}; }
  /// For a product's second factor, so that sums of `terms` terms stay near 1.
  static InputRule factor(int64_t terms);

  Role role;
  /// A check of the op's kernels draws values from `low` up to `high`, which is left out unless they are
  /// equal. An index is valid only in this range.
  double low = -1;
  double high = 1;
  /// What an index stands for, in error messages.
  std::string_view meaning{};
  /// An index outside the range that is valid too.
  std::optional<int64_t> ignored{};
};

}  // namespace plumb
