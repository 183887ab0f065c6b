#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/code/operands.h"

// What all our kernels share. The tests compile this folder for the host too, so it keeps to a small part of
// CUDA: one-dimensional grids and blocks, static shared memory, __syncthreads, full-warp shuffles and no
// inline PTX.

#ifndef PLUMB_KERNEL
/// Defines `const Entry<Arguments> name`. The body follows, and sees its arguments as `args`.
#define PLUMB_KERNEL(name, Arguments, threads)                                                             \
  static __global__ void __launch_bounds__(threads) name##_kernel(const __grid_constant__ Arguments args); \
  const Entry<Arguments> name{reinterpret_cast<const void*>(name##_kernel), threads};                      \
  static __global__ void __launch_bounds__(threads) name##_kernel(const __grid_constant__ Arguments args)
#endif

namespace plumb::cuda {

constexpr int warp_threads = 32;

__device__ inline int64_t thread_in_grid() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ inline int64_t threads_in_grid() { return static_cast<int64_t>(gridDim.x) * blockDim.x; }

/// `width` values that are read or written in one access, whose index must be a multiple of `width`.
template <class T, int width>
struct alignas(sizeof(T) * width) Pack {
  __device__ T& operator[](int lane) { return values[lane]; }
  __device__ T operator[](int lane) const { return values[lane]; }

  T values[width];
};
template <int width>
using Floats = Pack<float, width>;

template <class To, class From, int width>
__device__ inline Pack<To, width> convert(const Pack<From, width> from) {
  Pack<To, width> to;
#pragma unroll
  for (int lane = 0; lane < width; ++lane) to[lane] = static_cast<To>(from[lane]);
  return to;
}

template <class T, int width>
__device__ inline Pack<T, width>& pack_at(void* data, int64_t index) {
  return *reinterpret_cast<Pack<T, width>*>(static_cast<T*>(data) + index);
}

template <int width>
__device__ inline Floats<width> load(const Buffer& buffer, int64_t index) {
  if (buffer.type == DType::float16) return convert<float>(pack_at<__half, width>(buffer.data, index));
  if (buffer.type == DType::bfloat16)
    return convert<float>(pack_at<__nv_bfloat16, width>(buffer.data, index));
  return pack_at<float, width>(buffer.data, index);
}

/// Rounds to nearest even.
template <int width>
__device__ inline void store(const Buffer& buffer, int64_t index, const Floats<width>& values) {
  if (buffer.type == DType::float16) {
    pack_at<__half, width>(buffer.data, index) = convert<__half>(values);
  } else if (buffer.type == DType::bfloat16) {
    pack_at<__nv_bfloat16, width>(buffer.data, index) = convert<__nv_bfloat16>(values);
  } else {
    pack_at<float, width>(buffer.data, index) = values;
  }
}

__device__ inline float load(const Buffer& buffer, int64_t index) { return load<1>(buffer, index)[0]; }
__device__ inline void store(const Buffer& buffer, int64_t index, float value) {
  store(buffer, index, Floats<1>{value});
}

/// Written so that NaN passes, which fmaxf would hide from the loss scaler.
template <int width>
__device__ inline Floats<width> finished(Floats<width> values, const Finish& finish, int64_t index) {
  const Floats<width> addend =
      finish.addend.data != nullptr ? load<width>(finish.addend, index) : Floats<width>{};
  const Floats<width> gate = finish.gate.data != nullptr ? load<width>(finish.gate, index) : Floats<width>{};
#pragma unroll
  for (int lane = 0; lane < width; ++lane) {
    values[lane] += addend[lane];
    if (finish.relu && values[lane] < 0) values[lane] = 0;
    if (finish.gate.data != nullptr && gate[lane] <= 0) values[lane] = 0;
  }
  return values;
}

/// In a fixed order. Every lane of the warp must call it, and each gets the sum.
template <class T>
__device__ inline T warp_sum(T value) {
#pragma unroll
  for (int distance = warp_threads / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(0xffffffff, value, distance);
  return value;
}

/// The same for a whole block of whole warps.
template <class T>
__device__ inline T block_sum(T value) {
  __shared__ T warp_sums[warp_threads];
  value = warp_sum(value);
  if (threadIdx.x % warp_threads == 0) warp_sums[threadIdx.x / warp_threads] = value;
  __syncthreads();
  T total = 0;
  for (unsigned warp = 0; warp < blockDim.x / warp_threads; ++warp) total += warp_sums[warp];
  // A second call would otherwise overwrite sums that a slower warp has yet to read.
  __syncthreads();
  return total;
}

}  // namespace plumb::cuda
