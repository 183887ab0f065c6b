#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// The 16-bit formats, for storage on the host. Both round to nearest even, as a GPU does.

namespace plumb {

class BFloat16 {
 public:
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits_ = static_cast<uint16_t>(std::isnan(value) ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  }
  // NOLINTNEXTLINE(google-explicit-constructor)
  operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_ = 0;
};

class Float16 {
 public:
  Float16() = default;
  explicit Float16(float value) {
    const uint32_t size = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    // Under 2^-14 the steps are 2^-24, as they are in a float from 0.5 to 1: adding 0.5 rounds to them.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::abs(value) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    const uint32_t normal = (size - exponent_gap + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t finite = size < std::bit_cast<uint32_t>(0x1p-14F) ? subnormal : normal;
    const uint32_t past_range = std::isnan(value) ? 0x7fff : infinity;
    bits_ = static_cast<uint16_t>((std::bit_cast<uint32_t>(value) >> 16 & 0x8000) |
                                  (size < std::bit_cast<uint32_t>(65520.0F) ? finite : past_range));
  }
  operator float() const {  // NOLINT(google-explicit-constructor)
    const uint32_t size = bits_ & 0x7fffU;
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F);
    const uint32_t normal = (size << 13) + (size < infinity ? exponent_gap : 2 * exponent_gap);
    return std::bit_cast<float>((bits_ & 0x8000U) << 16 | (size < 0x400 ? subnormal : normal));
  }

 private:
  static constexpr uint32_t exponent_gap = (127 - 15) << 23;
  static constexpr uint32_t infinity = 0x7c00;

  uint16_t bits_ = 0;
};

}  // namespace plumb
