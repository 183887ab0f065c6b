#pragma once

#include "plumb/core/shape.h"

// Plain data that both the host and our CUDA kernels see.

namespace plumb::cuda {

/// Floating-point values on the device, or none if `data` is null. Our kernels compute in float.
struct Buffer {
  void* data = nullptr;
  DType type = DType::none;
};

/// A FixedEpilogue, with its operands.
struct Epilogue {
  Buffer addend{};
  bool relu = false;
  Buffer relu_output{};
};

/// A kernel of ours, made by PLUMB_KERNEL. Each takes one struct.
template <class Arguments>
struct Entry {
  const void* function;
  /// To a block.
  int threads;
  /// The blocks that its registers are sure to leave room for on a multiprocessor.
  int resident_blocks;
};

/// How a thread takes the values of the tensors that a kernel streams through.
struct Packing {
  /// 16 bytes of one type, which is fixed when the kernel is compiled.
  static constexpr Packing of(DType type) { return {type == DType::float32 ? 4 : 8, type}; }

  /// The values in one access.
  int width;
  /// With none, the kernel reads each tensor's type at run time, and so serves every mix of precisions.
  DType type = DType::none;
};

/// One kernel in several packings. PLUMB_KERNEL_WIDTHS makes the first two, and PLUMB_KERNEL_TYPES all.
template <class Arguments>
struct Packings {
  const Entry<Arguments>& of(Packing packing) const {
    if (packing.type == DType::none) return packing.width == 4 ? *in_fours : *singly;
    return packing.type == DType::float32 ? *f32 : packing.type == DType::float16 ? *f16 : *bf16;
  }

  const Entry<Arguments>* singly;
  const Entry<Arguments>* in_fours;
  const Entry<Arguments>* f32 = nullptr;
  const Entry<Arguments>* f16 = nullptr;
  const Entry<Arguments>* bf16 = nullptr;
};

/// The widest pack of any types that divides a run of `count` values.
constexpr Packing untyped_packing(int64_t count) { return {count % 4 == 0 ? 4 : 1}; }

}  // namespace plumb::cuda
