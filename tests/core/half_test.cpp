#include "plumb/core/half.h"

#include <gtest/gtest.h>
#include <limits>

namespace plumb {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr int sign_bit = 0x8000;

template <class T>
class Half : public ::testing::Test {
 protected:
  static constexpr int fraction_bits = std::is_same_v<T, Float16> ? 10 : 7;
  static constexpr int infinity_bits = 0x7fff >> fraction_bits << fraction_bits;

  /// By IEEE 754's definition. For infinity's bits, the value that would follow the largest.
  static double magnitude(int bits) {
    constexpr int bias = infinity_bits >> fraction_bits >> 1;
    const int exponent = bits >> fraction_bits;
    const int significand = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  }
  static float widen(int bits) { return std::bit_cast<T>(static_cast<uint16_t>(bits)); }
  static int narrow(float value) { return std::bit_cast<uint16_t>(T(value)); }
};
using Formats = ::testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(Half, Formats);

TYPED_TEST(Half, EveryFiniteValueWidensExactlyAndComesBack) {
  for (int bits = 0; bits < this->infinity_bits; ++bits) {
    ASSERT_EQ(this->widen(bits), this->magnitude(bits)) << bits;
    ASSERT_EQ(this->widen(bits | sign_bit), -this->magnitude(bits)) << bits;
    ASSERT_EQ(this->narrow(this->widen(bits)), bits);
    ASSERT_EQ(this->narrow(this->widen(bits | sign_bit)), bits | sign_bit);
  }
}

TYPED_TEST(Half, EveryGapRoundsToTheNearerEndAndItsMiddleToTheEvenOne) {
  for (int below = 0; below < this->infinity_bits; ++below) {
    const auto middle = static_cast<float>((this->magnitude(below) + this->magnitude(below + 1)) / 2);
    for (const int sign : {0, sign_bit}) {
      const auto narrow = [&](float size) { return this->narrow(sign != 0 ? -size : size) ^ sign; };
      ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), below);
      ASSERT_EQ(narrow(middle), below + below % 2);
      ASSERT_EQ(narrow(std::nextafter(middle, infinity)), below + 1);
    }
  }
}

TYPED_TEST(Half, InfinitiesAndEveryNanKeepTheirKind) {
  EXPECT_EQ(this->widen(this->infinity_bits), infinity);
  EXPECT_EQ(this->widen(this->narrow(-infinity)), -infinity);
  EXPECT_EQ(this->narrow(std::numeric_limits<float>::max()), this->infinity_bits);
  for (int bits = this->infinity_bits + 1; bits < sign_bit; ++bits)
    ASSERT_TRUE(std::isnan(this->widen(bits)) && std::isnan(this->widen(bits | sign_bit))) << bits;
  // Cutting off the first would give infinity, and rounding the second would give 0.
  for (const uint32_t nan : {0x7f800001U, 0xffffffffU})
    EXPECT_TRUE(std::isnan(this->widen(this->narrow(std::bit_cast<float>(nan)))));
}

}  // namespace
}  // namespace plumb
