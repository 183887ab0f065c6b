#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "cuda/code/prelude.cuh"

// The twins of cuda/code/instructions.cuh, from the layouts in NVIDIA's PTX manual.

namespace plumb::cuda {

inline float towards_zero(double exact) {
  const auto nearest = static_cast<float>(exact);
  return std::abs(nearest) > std::abs(exact) ? std::nextafter(nearest, 0.0F) : nearest;
}

inline float multiply_add_towards_zero(float a, float b, float c) { return towards_zero(double{a} * b + c); }

/// What each lane of the warp gave.
inline std::array<uint64_t, warp_threads> of_all_lanes(uint64_t value, int line) {
  std::array<uint64_t, warp_threads> values{};
  std::copy_n(test::shim::meet_warp(line, 0xffffffff, value), warp_threads, values.begin());
  return values;
}

template <bool transposed>
Pack<uint32_t, 4> load_fragments(const void* row, int line = __builtin_LINE()) {
  const uint64_t* rows = test::shim::meet_warp(line, 0xffffffff, std::bit_cast<uint64_t>(row));
  const unsigned lane = threadIdx.x % warp_threads;
  return each<4>([&](int matrix) {
    const auto at = [&](unsigned down, unsigned across) -> uint32_t {
      if (transposed) std::swap(down, across);
      return std::bit_cast<const uint16_t*>(rows[matrix * 8 + down])[across];
    };
    return at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
  });
}

template <DType type>
void multiply_fragments(Floats<4>& sums, const Pack<uint32_t, 4>& a, uint32_t b_left, uint32_t b_right,
                        int line = __builtin_LINE()) {
  const auto joined = [](uint32_t left, uint32_t right) { return left | uint64_t{right} << 32; };
  const std::array rows{of_all_lanes(joined(a[0], a[2]), line), of_all_lanes(joined(a[1], a[3]), line)};
  const std::array columns = of_all_lanes(joined(b_left, b_right), line);
  const auto widened = [](uint64_t bits) {
    if (type == DType::float32) bits &= 0xffffe000'ffffe000;
    return widen({nullptr, type}, Fetched<4>{static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)});
  };
  const unsigned lane = threadIdx.x % warp_threads;
  for (int sum = 0; sum < 4; ++sum) {
    double exact = sums[sum];
    for (unsigned holder = 0; holder < 4; ++holder) {
      const Floats<4> left = widened(rows[sum / 2][lane / 4 * 4 + holder]);
      const Floats<4> right = widened(columns[(lane % 4 * 2 + sum % 2) * 4 + holder]);
      for (int k = 0; k < 4; ++k) exact += double{left[k]} * right[k];
    }
    // As tensor cores do (Fasi and others, 2021).
    sums[sum] = towards_zero(exact);
  }
}

inline void start_copy(void* to, const void* from, bool copies) {
  test::shim::start_copy(to, copies ? from : nullptr);
}
inline void finish_copies() { test::shim::finish_copies(); }

inline float quick_exp(float x) { return std::exp(x); }
inline float quick_reciprocal(float x) { return 1 / x; }

}  // namespace plumb::cuda
