#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (generator) -> key. The generator is int64 [3]: the seed's low and high 32 bits, and the keys drawn so
/// far. The key is int64 [2]: the low and high 32 bits of random_at(seed, drawn).
struct DrawKey {
  static constexpr std::string_view name = "draw_key";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static bool writes(int /*input*/) { return true; }
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return InputRule::counter(); }
};

/// (x, key) -> y. The value at memory offset i is multiplied by scale() if bits(key, i) >= threshold(), else
/// by 0. The mask depends on nothing else, so every device draws the same one and the gradient draws it
/// again.
struct Dropout {
  double rate;

  /// MurmurHash3's finaliser, for a uint32_t or a vector of them.
  template <class Bits>
  static constexpr Bits scramble(Bits bits) {
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
    return bits ^ (bits >> 16);
  }
  static constexpr uint32_t bits(uint32_t key_low, uint32_t key_high, uint64_t offset) {
    return scramble(scramble(static_cast<uint32_t>(offset) + key_low) ^
                    (key_high + static_cast<uint32_t>(offset >> 32)));
  }
  uint32_t threshold() const { return static_cast<uint32_t>(rate * 0xffffffffU); }
  double scale() const { return rate < 1 ? 1 / (1 - rate) : 0; }

  static constexpr std::string_view name = "dropout";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& /*in*/) {
    return index == 0 ? InputRule{InputRule::activation} : InputRule::counter();
  }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

}  // namespace plumb::ops
