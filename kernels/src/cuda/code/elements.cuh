#pragma once

#include "cuda/code/prelude.cuh"

// Single values of any element type, for kernels that take integers too.

namespace plumb::cuda {

__device__ inline bool holds_floats(const Buffer& buffer) {
  return buffer.type == DType::float32 || buffer.type == DType::float16 || buffer.type == DType::bfloat16;
}

/// The value is in the low bits.
__device__ inline uint64_t load_bits(const Buffer& buffer, int64_t index) {
  if (buffer.type == DType::float32 || buffer.type == DType::int32)
    return static_cast<const uint32_t*>(buffer.data)[index];
  if (buffer.type == DType::int64) return static_cast<const uint64_t*>(buffer.data)[index];
  if (holds_floats(buffer)) return static_cast<const uint16_t*>(buffer.data)[index];
  return static_cast<const uint8_t*>(buffer.data)[index];
}

__device__ inline void store_bits(const Buffer& buffer, int64_t index, uint64_t bits) {
  if (buffer.type == DType::float32 || buffer.type == DType::int32) {
    static_cast<uint32_t*>(buffer.data)[index] = static_cast<uint32_t>(bits);
  } else if (buffer.type == DType::int64) {
    static_cast<uint64_t*>(buffer.data)[index] = bits;
  } else if (holds_floats(buffer)) {
    static_cast<uint16_t*>(buffer.data)[index] = static_cast<uint16_t>(bits);
  } else {
    static_cast<uint8_t*>(buffer.data)[index] =
        buffer.type == DType::boolean ? bits != 0 : static_cast<uint8_t>(bits);
  }
}

/// The types may differ if both are floating-point.
__device__ inline void copy_value(const Buffer& to, int64_t to_index, const Buffer& from,
                                  int64_t from_index) {
  if (to.type == from.type) {
    store_bits(to, to_index, load_bits(from, from_index));
  } else {
    store(to, to_index, load(from, from_index));
  }
}

/// A value as a term of a sum: `Total` is double for floating-point values, and for integers uint64_t, which
/// wraps around as int64 does.
template <class Total>
__device__ inline Total load_term(const Buffer& buffer, int64_t index) {
  if constexpr (std::is_floating_point_v<Total>) {
    return load(buffer, index);
  } else {
    const uint64_t bits = load_bits(buffer, index);
    return buffer.type == DType::int32 ? static_cast<uint64_t>(static_cast<int32_t>(bits)) : bits;
  }
}

__device__ inline void store_total(const Buffer& buffer, int64_t index, double total) {
  store(buffer, index, static_cast<float>(total));
}
__device__ inline void store_total(const Buffer& buffer, int64_t index, uint64_t total) {
  store_bits(buffer, index, total);
}

}  // namespace plumb::cuda
