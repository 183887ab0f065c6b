#pragma once

#include "cuda/code/prelude.cuh"

// The instructions that CUDA C++ has no name for. The tests' shim has a twin of each.

namespace plumb::cuda {

/// Four 8x8 matrices of 16-bit values. Lane l has, of each, the two neighbours at row l / 4 and column
/// l % 4 * 2.
using Fragments = Pack<uint32_t, 4>;

#ifdef __CUDACC__

__device__ inline unsigned shared_address(const void* address) {
  return static_cast<unsigned>(__cvta_generic_to_shared(address));
}

/// From shared memory. Each eight lanes name the rows of one matrix.
template <bool transposed>
__device__ inline Fragments load_fragments(const void* row) {
  Fragments loaded;
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(loaded[0]), "=r"(loaded[1]), "=r"(loaded[2]), "=r"(loaded[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(loaded[0]), "=r"(loaded[1]), "=r"(loaded[2]), "=r"(loaded[3])
                 : "r"(shared_address(row)));
  }
  return loaded;
}

/// sums [16, 8] += a [16, 16] times the transpose of b [8, 16], on a tensor core. The quarters of `a` go down
/// its columns. A lane's sums are two neighbours as in a fragment, and the two that are 8 rows below. A
/// float32 takes the place of two values, and only its upper 19 bits count.
template <DType type>
__device__ inline void multiply_fragments(Floats<4>& sums, const Fragments& a, uint32_t b_left,
                                          uint32_t b_right) {
#define PLUMB_MMA(shape, operands)                                           \
  asm("mma.sync.aligned." shape ".row.col.f32." operands                     \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_left), "r"(b_right))
  if constexpr (type == DType::float32) {
    PLUMB_MMA("m16n8k8", "tf32.tf32");
  } else if constexpr (type == DType::float16) {
    PLUMB_MMA("m16n8k16", "f16.f16");
  } else {
    PLUMB_MMA("m16n8k16", "bf16.bf16");
  }
#undef PLUMB_MMA
}

__device__ inline float multiply_add_towards_zero(float a, float b, float c) { return __fmaf_rz(a, b, c); }

/// Starts to copy 16 bytes into shared memory, or to write zeros there.
__device__ inline void start_copy(void* to, const void* from, bool copies) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(copies ? 16 : 0));
}

/// Waits for those of this thread.
__device__ inline void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Within a few units in the last place for a small x, and 0 in place of a subnormal result.
__device__ inline float quick_exp(float x) {
  float y = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.442695041F));
  return y;
}

/// Within one unit in the last place, with no branch.
__device__ inline float quick_reciprocal(float x) {
  float y = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

#endif

}  // namespace plumb::cuda
