#pragma once

#include <concepts>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>  // For isfinite and the like, outside std.
#include <type_traits>
#include <utility>

#include "cuda/shim/grid.h"

// Included ahead of each .cu file, this gives the host's compiler the part of CUDA that our kernels use.

// NOLINTBEGIN(bugprone-macro-parentheses): a name, not an expression
#define PLUMB_RESIDENT_KERNEL(name, Arguments, threads, blocks)                                       \
  static void name##_kernel(const Arguments& args);                                                   \
  static constexpr ::plumb::test::shim::Program name##_program{                                       \
      #name, [](const void* arguments) { name##_kernel(*static_cast<const Arguments*>(arguments)); }, \
      sizeof(Arguments), threads};                                                                    \
  const Entry<Arguments> name{&name##_program, threads, blocks};                                      \
  static void name##_kernel(const Arguments& args)
// NOLINTEND(bugprone-macro-parentheses)

#undef __shared__
#define __shared__ thread_local
#define threadIdx (::plumb::test::shim::thread_index)
#define blockIdx (::plumb::test::shim::block_index)
#define blockDim (::plumb::test::shim::block_size)
#define gridDim (::plumb::test::shim::grid_size)

inline void* dynamic_shared_memory() { return plumb::test::shim::dynamic_shared; }

template <class Vector>
void __stwb(Vector* address, Vector value) {
  *address = value;
}

inline void __syncthreads(int line = __builtin_LINE()) { plumb::test::shim::meet_block(line); }

/// Blocks run one after another, so each sees what those before it wrote.
inline void __threadfence() {}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned flipped, int line = __builtin_LINE()) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  const uint64_t* values = plumb::test::shim::meet_warp(line, mask, bits);
  std::memcpy(&value, &values[(threadIdx.x ^ flipped) % plumb::test::shim::warp_lanes], sizeof(T));
  return value;
}

inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
  const uint64_t* votes = plumb::test::shim::meet_warp(line, mask, vote != 0);
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < plumb::test::shim::warp_lanes; ++lane) ballot |= votes[lane] << lane;
  return ballot;
}

/// For integers alone: the order of float atomics would show in a result.
template <std::integral T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address + value);
}

template <std::integral T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, *address > value ? *address : value);
}

// Last, since it needs the above.
#include "cuda/shim/instructions.h"
