#pragma once

#include "cpu/tuned/gemm_blocks.h"

// Products in bfloat16, for a context that has pairs. Factors that are stored as floats are rounded as they
// are packed. Sums are float32 until they are stored.

namespace plumb::cpu::tuned {

/// Where C is bfloat16, the sums of this many of its values are kept at a time.
constexpr int64_t kept_sums = 128 << 10;

template <class T>
constexpr int64_t pair_buffer_floats =
    2 * gemm_tile_floats + gemm_panel_floats + (std::is_same_v<T, float> ? 0 : kept_sums);

/// On the calling thread. Only floats can be added to what C holds.
template <class T, class Result = T>
void multiply_in_pairs(const Context& context, const GemmCallOf<T, Result>& call, float* buffer,
                       bool accumulate = false);

/// That buffer for each thread.
inline Scratch<float> pair_buffers(const Context& context, Workspace& workspace) {
  return workspace.add_per_thread(pair_buffer_floats<float>, context.threads());
}

/// A [m, k], which is stored by rows, as pairs in `buffer`. Each row takes paired_row(k).
template <class T>
simd::Tiles pair_rows(const Context& context, const simd::MatrixOf<T>& a, int64_t m, int64_t k,
                      float* buffer);
inline int64_t paired_row(int64_t k) { return round_up(ceil_div(k, 2), 16); }

/// B [k, n], stored either way, as panels of pairs.
template <class T>
simd::Panels pair_panels(const Context& context, const simd::MatrixOf<T>& b, int64_t k, int64_t n,
                         float* buffer);

/// Whether a small product, in every arrangement of its operands, gives the exact answer.
bool are_pairs_right(const Context& context);

}  // namespace plumb::cpu::tuned
