#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "cpu/tuned/simd/routines.h"
#include "plumb/core/half.h"

// The compiler's vector types, PLUMB_LANES wide. Every function in this folder lives in the namespace
// PLUMB_ISA or is always inlined, so that the linker can never hand one build's instructions to another.

#define PLUMB_INLINE [[gnu::always_inline]] inline
#define PLUMB_INLINE_LAMBDA __attribute__((always_inline))

namespace plumb::cpu::simd::PLUMB_ISA {

constexpr int lanes = PLUMB_LANES;
constexpr int panel = 2 * lanes;

/// A vector at any address.
template <class V>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  V value;
};

template <int width>
struct VectorTypes {
  // NOLINTBEGIN(modernize-use-using): GCC ignores a dependent vector_size in an alias.
  typedef float Floats __attribute__((vector_size(4 * width)));
  typedef int32_t Ints __attribute__((vector_size(4 * width)));
  typedef uint32_t Bits __attribute__((vector_size(4 * width)));
  typedef uint16_t Halves __attribute__((vector_size(2 * width)));
  // NOLINTEND(modernize-use-using)
};

/// A place in arrays that are processed `width` values at a time.
template <int width>
struct At {
  using Floats = typename VectorTypes<width>::Floats;
  using Ints = typename VectorTypes<width>::Ints;
  using Bits = typename VectorTypes<width>::Bits;
  using Halves = typename VectorTypes<width>::Halves;

  PLUMB_INLINE Floats load(const float* array) const {
    return reinterpret_cast<const Unaligned<Floats>*>(array + index)->value;
  }
  PLUMB_INLINE Ints load(const int32_t* array) const {
    return reinterpret_cast<const Unaligned<Ints>*>(array + index)->value;
  }
  PLUMB_INLINE void store(float* array, Floats value) const {
    reinterpret_cast<Unaligned<Floats>*>(array + index)->value = value;
  }
  PLUMB_INLINE void store(int32_t* array, Ints value) const {
    reinterpret_cast<Unaligned<Ints>*>(array + index)->value = value;
  }
  PLUMB_INLINE Floats load(const BFloat16* array) const {
    const Halves halves = reinterpret_cast<const Unaligned<Halves>*>(array + index)->value;
    return reinterpret_cast<Floats>(converted<Bits>(halves) << 16);
  }
  PLUMB_INLINE void store(BFloat16* array, Floats value) const {
    reinterpret_cast<Unaligned<Halves>*>(array + index)->value = upper_halves(rounded(value));
  }
  PLUMB_INLINE void add_to(float* array, Floats value) const { store(array, load(array) + value); }

  PLUMB_INLINE static Floats splat(float value) { return value - Floats{}; }
  PLUMB_INLINE static Ints splat(int32_t value) { return value - Ints{}; }
  /// Lane by lane, for which GCC finds shorter code than for __builtin_convertvector.
  template <class To, class From>
  PLUMB_INLINE static To converted(From from) {
    return [&]<int... lane>(std::integer_sequence<int, lane...>) PLUMB_INLINE_LAMBDA {
      return To{static_cast<std::remove_cvref_t<decltype(To{}[0])>>(from[lane])...};
    }(std::make_integer_sequence<int, width>{});
  }
  /// Each lane's upper half is the nearest bfloat16, as BFloat16 has it.
  PLUMB_INLINE static Bits rounded(Floats value) {
    const auto bits = reinterpret_cast<Bits>(value);
    // NOLINTNEXTLINE(misc-redundant-expression)
    return value == value ? bits + 0x7fff + (bits >> 16 & 1) : Bits{} + 0x7fff0000;
  }
  PLUMB_INLINE static Halves upper_halves(Bits bits) {
#ifdef __AVX2__
    // Two shuffles, where GCC would take five instructions.
    if constexpr (width == 8) {
      using Halves16 = typename VectorTypes<16>::Halves;
      using Words = uint64_t __attribute__((vector_size(32)));
      const auto all = reinterpret_cast<Halves16>(bits);
      auto words = reinterpret_cast<Words>(
          __builtin_shufflevector(all, all, 1, 3, 5, 7, 1, 3, 5, 7, 9, 11, 13, 15, 9, 11, 13, 15));
      words = __builtin_shufflevector(words, words, 0, 2, 1, 3);
      return reinterpret_cast<Halves>(__builtin_shufflevector(words, words, 0, 1));
    }
#endif
    return converted<Halves>(bits >> 16);
  }
  PLUMB_INLINE static Bits lane_numbers() {
    Bits numbers{};
    for (int lane = 0; lane < width; ++lane) numbers[lane] = lane;
    return numbers;
  }

  int64_t index = 0;
};
using Full = At<lanes>;
using Vector = Full::Floats;

/// Calls body(at) over [0, count): in whole vectors, then in fours, then singly, so nothing past the end is
/// touched.
template <class Body>
PLUMB_INLINE void for_lanes(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) body(Full{index});
  if constexpr (lanes > 4) {
    for (; index + 4 <= count; index += 4) body(At<4>{index});
  }
  for (; index < count; ++index) body(At<1>{index});
}

/// Calls body(i) for each i below `count`, as a constant. Unlike an unrolled loop, this lets GCC keep an
/// array in registers across branches.
template <int count, class Body>
PLUMB_INLINE void unrolled(const Body& body) {
  [&]<int... i>(std::integer_sequence<int, i...>) PLUMB_INLINE_LAMBDA {
    (body(std::integral_constant<int, i>{}), ...);
  }(std::make_integer_sequence<int, count>{});
}

PLUMB_INLINE float add_lanes(Vector values) {
  At<4>::Floats quad{};
#pragma GCC unroll 4
  for (int lane = 0; lane < lanes; lane += 4)
    quad += At<4>::Floats{values[lane], values[lane + 1], values[lane + 2], values[lane + 3]};
  return (quad[0] + quad[2]) + (quad[1] + quad[3]);
}

PLUMB_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
PLUMB_INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

/// A float32 sum drifts over more terms, so a longer one is taken in runs.
constexpr int64_t run_terms = 256;

/// The sum of term(at) over [0, count).
template <class Term>
PLUMB_INLINE float sum_lanes(int64_t count, const Term& term) {
  constexpr int64_t run = run_terms * lanes;
  const int64_t whole = count / lanes * lanes;
  const auto sum_run = [&](int64_t first) {
    Vector sums{};
    for (Full at{first}; at.index < smaller(whole, first + run); at.index += lanes) sums += term(at);
    return add_lanes(sums);
  };
  float total = sum_run(0);
  if (whole > run) [[unlikely]] {
    double runs = total;
    for (int64_t first = run; first < whole; first += run) runs += sum_run(first);
    total = static_cast<float>(runs);
  }
  for (int64_t index = whole; index < count; ++index) total += term(At<1>{index})[0];
  return total;
}

/// `place + step`, hidden from the optimiser. It would otherwise keep a pointer for each of a tile's 36
/// positions, or turn a loop over a few vectors into a call to memcpy.
template <class Place>
PLUMB_INLINE Place advance(Place place, int64_t step) {
  place += step;
  asm("" : "+r"(place));
  return place;
}

/// A line that another core holds takes two trips if it is fetched for reading and then written.
enum class Intent : uint8_t { read, write };

/// Of `array[offset]`, which may be past its end.
template <Intent intent = Intent::read, class T>
PLUMB_INLINE void prefetch(const T* array, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(array) + offset * sizeof(T)),
                     intent == Intent::write);
}

PLUMB_INLINE void fill_zeros(float* array, int64_t count) {
  __builtin_memset(array, 0, count * sizeof(float));
}

/// Written so that NaN passes, as in PyTorch.
template <class V>
PLUMB_INLINE V relu(V x) {
  return x < 0 ? V{} : x;
}
template <class V>
PLUMB_INLINE V relu_grad(V dy, V y) {
  return y <= 0 ? V{} : dy;
}

/// `at` is the column and `row` the offset of its row in the result.
template <int width, class V, class T>
PLUMB_INLINE V with_epilogue(V value, const EpilogueOf<T>& epilogue, At<width> at, int64_t row = 0) {
  if (epilogue.bias != nullptr) value += at.load(epilogue.bias);
  if (epilogue.addend != nullptr) value += at.load(epilogue.addend + row);
  if (epilogue.relu) value = relu(value);
  if (epilogue.relu_output != nullptr) value = relu_grad(value, at.load(epilogue.relu_output + row));
  return value;
}

/// Calls body(epilogue), with a constant in the commonest cases. In a short loop, the tests would take longer
/// than the arithmetic.
template <class T, class Body>
PLUMB_INLINE void specialized(const EpilogueOf<T> epilogue, const Body& body) {
  if (epilogue.bias != nullptr || epilogue.addend != nullptr) return body(epilogue);
  if (epilogue.relu_output != nullptr)
    return epilogue.relu ? body(epilogue) : body(EpilogueOf<T>{.relu_output = epilogue.relu_output});
  epilogue.relu ? body(EpilogueOf<T>{.relu = true}) : body(EpilogueOf<T>{});
}

// Each file of this folder fills in its part of the table.
void add_gemm(Routines& routines);
void add_packing(Routines& routines);
void add_patches(Routines& routines);
void add_depthwise(Routines& routines);
void add_winograd(Routines& routines);
void add_pooling(Routines& routines);
void add_normalization(Routines& routines);
void add_loss(Routines& routines);
void add_cells(Routines& routines);
void add_attention(Routines& routines);
void add_elementwise(Routines& routines);
void add_maps(Routines& routines);
void add_updates(Routines& routines);

}  // namespace plumb::cpu::simd::PLUMB_ISA
