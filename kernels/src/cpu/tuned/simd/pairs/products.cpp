#include "cpu/tuned/simd/pairs/primitives.h"
#include "cpu/tuned/simd/tiles.h"

// A pair may look like a denormal float, so it must never meet floating-point arithmetic.

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

struct PairTerms {
  PLUMB_INLINE static Vector broadcast(const float* a) {
    return reinterpret_cast<Vector>(Full::splat(reinterpret_cast<const Unaligned<int32_t>*>(a)->value));
  }
  PLUMB_INLINE static Vector add(Vector sums, Vector a, Vector b) { return add_pair_products(sums, a, b); }
};

/// Two vectors' worth of neighbours.
PLUMB_INLINE Vector pairs_along(const float* row) {
  return round_to_pairs(Full{}.load(row), Full{lanes}.load(row));
}
PLUMB_INLINE Vector pairs_along(const BFloat16* row) {
  return reinterpret_cast<const Unaligned<Vector>*>(row)->value;
}

/// A vector's worth of each row.
PLUMB_INLINE Vector pairs_across(const float* earlier, const float* later) {
  const Vector a = Full{}.load(earlier);
  const Vector b = Full{}.load(later);
  return [&]<int... lane>(std::integer_sequence<int, lane...>) PLUMB_INLINE_LAMBDA {
    return round_to_pairs(__builtin_shufflevector(a, b, (lane / 2 + lane % 2 * lanes)...),
                          __builtin_shufflevector(a, b, ((lanes + lane) / 2 + lane % 2 * lanes)...));
  }(std::make_integer_sequence<int, lanes>{});
}
PLUMB_INLINE Vector pairs_across(const BFloat16* earlier, const BFloat16* later) {
  return reinterpret_cast<Vector>(reinterpret_cast<Full::Bits>(Full{}.load(earlier)) >> 16 |
                                  reinterpret_cast<Full::Bits>(Full{}.load(later)));
}

/// The last values of a row, followed by zeros.
template <class T>
struct Padded {
  PLUMB_INLINE Padded(const T* from, int64_t count) { __builtin_memcpy(bytes, from, count * sizeof(T)); }
  PLUMB_INLINE const T* values() const { return reinterpret_cast<const T*>(bytes); }

  alignas(T) char bytes[2 * lanes * sizeof(T)]{};
};

template <class T>
void pair_along(const T* from, int64_t from_row, int64_t rows, int64_t count, float* to, int64_t to_row) {
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = from + row * from_row;
    Full at{row * to_row};
    int64_t left = count;
    for (; left >= 2 * lanes; left = advance(left, -2 * lanes), values += 2 * lanes, at.index += lanes)
      at.store(to, pairs_along(values));
    if (left > 0) at.store(to, pairs_along(Padded<T>(values, left).values()));
  }
}

template <class T>
void pair_across(const T* from, int64_t from_row, int64_t count, int64_t columns, float* to, int64_t to_row,
                 int64_t to_panel) {
  const Padded<T> zeros(from, 0);
  for (int64_t row = 0; row < count; row += 2, to += to_row) {
    for (int64_t j = 0; j < columns; j += lanes) {
      const T* earlier = from + row * from_row + j;
      const T* later = row + 1 < count ? earlier + from_row : zeros.values();
      Full{j / panel * to_panel + j % panel}.store(
          to, j + lanes <= columns ? pairs_across(earlier, later)
                                   : pairs_across(Padded<T>(earlier, columns - j).values(),
                                                  Padded<T>(later, columns - j).values()));
    }
  }
}

}  // namespace

PairRoutines
make_pair_routines() {  // NOLINT(misc-use-internal-linkage): declared where the builds are listed
  return {.name = PLUMB_ISA_NAME,
          .lanes = lanes,
          .pairing_cost = 24,
          .multiply = multiply<PairTerms>,
          .of_floats = {.along = pair_along, .across = pair_across},
          .of_bfloats = {.along = pair_along, .across = pair_across}};
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
