#pragma once

#include <cstdint>
#include <string>

namespace plumb {

/// Which inputs each output is made from along one axis of an image, and with what weights. CUDA code uses it
/// too.
struct ResampleAxis {
  enum Kind : uint8_t {
    nearest,
    linear,
    linear_between_corners,
    /// The mean of a window that follows from the two sizes.
    adaptive,
    /// The mean of the part of a sliding window that is inside the image.
    window,
    /// The same, but the part on the padding counts, as zeros.
    padded_window,
  };

  struct Range {
    int64_t begin, end;
  };

  /// Neither end of the range moves back from one output to the next.
  template <class T>
  struct Sources : Range {
    constexpr T weight_of(int64_t place) const { return place == begin ? first_weight : later_weight; }

    T first_weight, later_weight;
  };

  template <class T = float>
  constexpr Sources<T> sources_of(int64_t place) const {
    if (!averages()) {
      const float position = position_of(place);
      const int64_t first = smaller(static_cast<int64_t>(position), input - 1);
      if (kind == nearest || first == input - 1 || input == output) return {{first, first + 1}, 1, 0};
      const T fraction = position - static_cast<float>(first);
      return {{first, first + 2}, 1 - fraction, fraction};
    }
    const Range inside = window_of(place);
    const T share = 1 / static_cast<T>(divisor_of(place, inside));
    return {inside, share, share};
  }

  /// The outputs that an input is a source of. There may be none.
  constexpr Range targets_of(int64_t place) const {
    int64_t begin = place * output / input;
    while (begin > 0 && sources_of(begin - 1).end > place) --begin;
    while (begin < output && sources_of(begin).end <= place) ++begin;
    int64_t end = begin;
    while (end < output && sources_of(end).begin <= place) ++end;
    return {begin, end};
  }

  constexpr bool averages() const { return kind >= adaptive; }
  /// For a sliding window.
  constexpr bool always_divides_by_kernel() const {
    return divisor_of(0, window_of(0)) == kernel && divisor_of(output - 1, window_of(output - 1)) == kernel;
  }
  std::string text() const;

  Kind kind;
  int64_t input, output;
  /// Inputs to an output, where it does not average. It is float32 in every precision, as PyTorch's is.
  float scale = 0;
  int64_t kernel = 1, stride = 1, padding = 0;

 private:
  static constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

  constexpr float position_of(int64_t place) const {
    if (kind != linear) return scale * static_cast<float>(place);
    // The product is exact in double, so the result does not depend on what a compiler fuses.
    const auto position = static_cast<float>(scale * (static_cast<double>(place) + 0.5) - 0.5);
    return position < 0 ? 0 : position;
  }

  constexpr Range window_of(int64_t place) const {
    if (kind == adaptive) return {place * input / output, ((place + 1) * input + output - 1) / output};
    const int64_t start = place * stride - padding;
    return {start < 0 ? 0 : start, smaller(start + kernel, input)};
  }

  constexpr int64_t divisor_of(int64_t place, Range inside) const {
    return kind == padded_window ? smaller(kernel, input + 2 * padding - place * stride)
                                 : inside.end - inside.begin;
  }
};

}  // namespace plumb
