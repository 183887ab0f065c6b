#pragma once

#include <cmath>
#include <numbers>

#include "plumb/core/ops/dropout.h"

namespace plumb::ops {

/// (key) -> y. Like a dropout mask, the value at a memory offset depends only on that and the key.
struct Noise {
  TensorType type;
  /// Standard normal, or else uniform in [0, 1).
  bool normal;

  /// For the kernels. Normal values come from two uniform ones, by Box and Muller's transform.
  static constexpr float value(bool normal, uint32_t key_low, uint32_t key_high, uint64_t offset) {
    const auto uniform = [&](int draw) {
      return static_cast<float>(Dropout::bits(key_low, key_high, 2 * offset + draw) >> 8) * 0x1p-24F;
    };
    if (!normal) return uniform(0);
    return std::sqrt(-2 * std::log(1 - uniform(0))) * std::cos(2 * std::numbers::pi_v<float> * uniform(1));
  }

  static constexpr std::string_view name = "noise";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const { return normal ? "normal" : "uniform"; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return InputRule::counter(); }
};

}  // namespace plumb::ops
