#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <numeric>

#include "cuda/code/operands.h"

// What all our kernels share. The tests compile this folder for the host too, so it keeps to a small part of
// CUDA: one-dimensional grids and blocks, shared memory, __syncthreads, full-warp shuffles, and
// instructions.cuh.

#ifndef PLUMB_RESIDENT_KERNEL  // NOLINTBEGIN(bugprone-macro-parentheses): a name, not an expression
/// Defines `const Entry<Arguments> name`. The body follows, and sees its arguments as `args`.
#define PLUMB_RESIDENT_KERNEL(name, Arguments, threads, blocks)                               \
  static __global__ void __launch_bounds__(threads, blocks)                                   \
      name##_kernel(const __grid_constant__ Arguments args);                                  \
  const Entry<Arguments> name{reinterpret_cast<const void*>(name##_kernel), threads, blocks}; \
  static __global__ void __launch_bounds__(threads, blocks)                                   \
      name##_kernel(const __grid_constant__ Arguments args)

/// The shared memory that the launch asked for.
__device__ inline void* dynamic_shared_memory() {
  extern __shared__ uint4 dynamic_shared[];
  return dynamic_shared;
}
#endif

/// Asking for only one block to a multiprocessor keeps the compiler from spilling registers to fit more.
#define PLUMB_KERNEL(name, Arguments, threads) PLUMB_RESIDENT_KERNEL(name, Arguments, threads, 1)

/// Defines `const Packings<Arguments> name` from `template <int width> void body(const Arguments&)`.
#define PLUMB_KERNEL_WIDTHS(name, Arguments, threads, body)            \
  PLUMB_KERNEL(name##_singly, Arguments, threads) { body<1>(args); }   \
  PLUMB_KERNEL(name##_in_fours, Arguments, threads) { body<4>(args); } \
  const Packings<Arguments> name { &name##_singly, &name##_in_fours }

/// The same from `template <int width, DType type> void body(const Arguments&)`, which passes the tensors
/// that it streams through fixed<type>(). Eight values to a pack take more registers than four, so the 32-bit
/// and 16-bit kernels each have their number of resident blocks.
#define PLUMB_KERNEL_TYPES(name, Arguments, threads, blocks_32, blocks_16, body)                        \
  PLUMB_KERNEL(name##_singly, Arguments, threads) { body<1, DType::none>(args); }                       \
  PLUMB_KERNEL(name##_in_fours, Arguments, threads) { body<4, DType::none>(args); }                     \
  PLUMB_RESIDENT_KERNEL(name##_f32, Arguments, threads, blocks_32) { body<4, DType::float32>(args); }   \
  PLUMB_RESIDENT_KERNEL(name##_f16, Arguments, threads, blocks_16) { body<8, DType::float16>(args); }   \
  PLUMB_RESIDENT_KERNEL(name##_bf16, Arguments, threads, blocks_16) { body<8, DType::bfloat16>(args); } \
  const Packings<Arguments> name { &name##_singly, &name##_in_fours, &name##_f32, &name##_f16, &name##_bf16 }
// NOLINTEND(bugprone-macro-parentheses)

namespace plumb::cuda {

constexpr int warp_threads = 32;

__device__ inline int64_t thread_in_grid() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ inline int64_t threads_in_grid() { return static_cast<int64_t>(gridDim.x) * blockDim.x; }

/// Calls body(index of the first value) for this thread's packs among `count` values.
template <int width, class Body>
__device__ inline void for_each_pack(int64_t count, const Body& body) {
  for (int64_t i = thread_in_grid() * width; i < count; i += threads_in_grid() * width) body(i);
}

/// `width` values that are read or written together, whose index must be a multiple of `width`.
template <class T, int width>
struct alignas(std::gcd(sizeof(T) * width, 16)) Pack {
  __device__ T& operator[](int lane) { return values[lane]; }
  __device__ T operator[](int lane) const { return values[lane]; }
  __device__ void operator+=(const Pack other) {
#pragma unroll
    for (int lane = 0; lane < width; ++lane) values[lane] += other[lane];
  }

  T values[width];
};
template <int width>
using Floats = Pack<float, width>;

/// The pack of value(lane).
template <int width, class Value>
__device__ inline auto each(const Value& value) -> Pack<decltype(value(0)), width> {
  Pack<decltype(value(0)), width> pack;
#pragma unroll
  for (int lane = 0; lane < width; ++lane) pack[lane] = value(lane);
  return pack;
}

template <class To, class From, int width>
__device__ inline Pack<To, width> convert(const Pack<From, width> from) {
  return each<width>([&](int lane) { return static_cast<To>(from[lane]); });
}

template <int width>
__device__ inline float sum_of(const Floats<width>& values) {
  float total = 0;
#pragma unroll
  for (int lane = 0; lane < width; ++lane) total += values[lane];
  return total;
}

/// Kahan's sum: what the addition rounds off is left in `terms`, for the next ones to be added to.
template <int width>
__device__ inline void add_leaving_remainder(Floats<width>& total, Floats<width>& terms) {
#pragma unroll
  for (int lane = 0; lane < width; ++lane) {
    const float sum = total[lane] + terms[lane];
    terms[lane] = std::isfinite(sum) ? terms[lane] - (sum - total[lane]) : 0;
    total[lane] = sum;
  }
}

/// A sum that keeps its small terms however long it is.
template <int width>
struct LongSum {
  __device__ void operator+=(const Floats<width>& terms) {
    lost += terms;
    add_leaving_remainder(total, lost);
  }

  Floats<width> total{}, lost{};
};

template <class T, int width>
__device__ inline Pack<T, width>& pack_at(void* data, int64_t index) {
  return *reinterpret_cast<Pack<T, width>*>(static_cast<T*>(data) + index);
}

/// Tells the compiler the type, unless it is none, so that the code for the others falls away.
template <DType type>
__device__ inline Buffer fixed(const Buffer& buffer) {
  return {buffer.data, type == DType::none ? buffer.type : type};
}

template <DType type>
__device__ inline Epilogue fixed(const Epilogue& epilogue) {
  return {fixed<type>(epilogue.addend), epilogue.relu, fixed<type>(epilogue.relu_output)};
}

/// Calls body(buffer) in a branch for each floating type, so that it tests the type once for many values.
template <class Body>
__device__ inline void with_fixed_type(const Buffer& buffer, const Body& body) {
  if (buffer.type == DType::bfloat16) {
    body(fixed<DType::bfloat16>(buffer));
  } else if (buffer.type == DType::float16) {
    body(fixed<DType::float16>(buffer));
  } else {
    body(fixed<DType::float32>(buffer));
  }
}

/// Values as they are in memory. A thread waits for a load only when it uses the result, so several can be
/// under way if they are fetched first and widened later.
template <int width>
using Fetched = Pack<uint32_t, width>;

template <int width>
__device__ inline Fetched<width> fetch(const Buffer& buffer, int64_t index) {
  if (buffer.type == DType::float32) return pack_at<uint32_t, width>(buffer.data, index);
  if constexpr (width == 1) {
    return {static_cast<const uint16_t*>(buffer.data)[index]};
  } else {
    const auto pairs = pack_at<uint32_t, width / 2>(static_cast<uint16_t*>(buffer.data) + index, 0);
    return each<width>([&](int word) { return word < width / 2 ? pairs[word % (width / 2)] : 0; });
  }
}

template <int width>
__device__ inline Floats<width> widen(const Buffer& buffer, const Fetched<width>& bits) {
  const auto half = [&](int lane) { return static_cast<uint16_t>(bits[lane / 2] >> lane % 2 * 16); };
  if (buffer.type == DType::float16)
    return each<width>([&](int lane) { return static_cast<float>(__half(__half_raw{half(lane)})); });
  if (buffer.type == DType::bfloat16)
    return each<width>([&](int lane) { return std::bit_cast<float>(uint32_t{half(lane)} << 16); });
  return each<width>([&](int lane) { return std::bit_cast<float>(bits[lane]); });
}

template <int width>
__device__ inline Floats<width> load(const Buffer& buffer, int64_t index) {
  return widen(buffer, fetch<width>(buffer, index));
}

/// For a weight or a bias that may have been left out.
template <int width>
__device__ inline Floats<width> load_or(const Buffer& optional, int64_t column, float otherwise) {
  return optional.data != nullptr ? load<width>(optional, column)
                                  : each<width>([&](int /*lane*/) { return otherwise; });
}

/// Two values as a 16-bit type, the first in the low half.
__device__ inline uint32_t narrow_pair(DType type, float low, float high) {
  const auto bits_of = [](auto pair) {
    uint32_t bits = 0;
    memcpy(&bits, static_cast<const void*>(&pair), sizeof(bits));
    return bits;
  };
  return type == DType::float16 ? bits_of(__floats2half2_rn(low, high))
                                : bits_of(__floats2bfloat162_rn(low, high));
}

/// The values as `buffer` would hold them, rounded to nearest even.
template <int width>
__device__ inline Fetched<width> narrow(const Buffer& buffer, const Floats<width>& values) {
  if (buffer.type == DType::float32)
    return each<width>([&](int lane) { return std::bit_cast<uint32_t>(values[lane]); });
  return each<width>([&](int word) {
    return 2 * word < width
               ? narrow_pair(buffer.type, values[2 * word % width], values[(2 * word + 1) % width])
               : 0;
  });
}

/// The first `words` of them. A plain assignment would be split into one store for each word.
template <int words, int width>
__device__ inline void store_words(void* address, const Pack<uint32_t, width>& bits) {
  if constexpr (words == 1) {
    *static_cast<uint32_t*>(address) = bits[0];
  } else if constexpr (words == 2) {
    __stwb(static_cast<uint2*>(address), uint2{bits[0], bits[1]});
  } else {
#pragma unroll
    for (int word = 0; word < words; word += 4)
      __stwb(static_cast<uint4*>(address) + word / 4,
             uint4{bits[word], bits[word + 1], bits[word + 2], bits[word + 3]});
  }
}

template <int width>
__device__ inline void store(const Buffer& buffer, int64_t index, const Fetched<width>& bits) {
  if (buffer.type == DType::float32) {
    store_words<width>(static_cast<float*>(buffer.data) + index, bits);
  } else if constexpr (width == 1) {
    static_cast<uint16_t*>(buffer.data)[index] = static_cast<uint16_t>(bits[0]);
  } else {
    store_words<width / 2>(static_cast<uint16_t*>(buffer.data) + index, bits);
  }
}

template <int width>
__device__ inline void store(const Buffer& buffer, int64_t index, const Floats<width>& values) {
  store(buffer, index, narrow(buffer, values));
}

__device__ inline float load(const Buffer& buffer, int64_t index) { return load<1>(buffer, index)[0]; }
__device__ inline void store(const Buffer& buffer, int64_t index, float value) {
  store(buffer, index, Floats<1>{value});
}

template <int width>
__device__ inline void store_if_read(const Buffer& buffer, int64_t index, const Floats<width>& values) {
  if (buffer.data != nullptr) store(buffer, index, values);
}

/// Zeros for an operand that is not there.
template <int width>
struct FetchedEpilogue {
  Fetched<width> addend, relu_output;
};

template <int width>
__device__ inline FetchedEpilogue<width> fetch(const Epilogue& epilogue, int64_t index) {
  return {
      epilogue.addend.data != nullptr ? fetch<width>(epilogue.addend, index) : Fetched<width>{},
      epilogue.relu_output.data != nullptr ? fetch<width>(epilogue.relu_output, index) : Fetched<width>{}};
}

/// Written so that NaN passes, which fmaxf would hide from the loss scaler.
template <int width>
__device__ inline Floats<width> with_epilogue(Floats<width> values, const Epilogue& epilogue,
                                              const FetchedEpilogue<width>& fetched) {
  const Floats<width> addend = widen(epilogue.addend, fetched.addend);
  const Floats<width> relu_output = widen(epilogue.relu_output, fetched.relu_output);
#pragma unroll
  for (int lane = 0; lane < width; ++lane) {
    values[lane] += addend[lane];
    if (epilogue.relu && values[lane] < 0) values[lane] = 0;
    if (epilogue.relu_output.data != nullptr && relu_output[lane] <= 0) values[lane] = 0;
  }
  return values;
}

template <int width>
__device__ inline Floats<width> with_epilogue(const Floats<width>& values, const Epilogue& epilogue,
                                              int64_t index) {
  return with_epilogue(values, epilogue, fetch<width>(epilogue, index));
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
