#pragma once

#include "plumb/core/shape.h"

// Plain data that both the host and our CUDA kernels see.

namespace plumb::cuda {

/// Floating-point values on the device, or none if `data` is null. Our kernels compute in float and are bound
/// by memory, so they take the type at run time: one kernel then serves every mix of precisions.
struct Buffer {
  void* data = nullptr;
  DType type = DType::none;
};

/// A node's Epilogue.
struct Finish {
  Buffer addend{};
  bool relu = false;
  Buffer gate{};
};

/// A kernel of ours, made by PLUMB_KERNEL. Each takes one struct, and has a fixed number of threads to a
/// block.
template <class Arguments>
struct Entry {
  const void* function;
  int threads;
};

/// One kernel, made by PLUMB_KERNEL_WIDTHS, whose threads take values singly or in packs of four.
template <class Arguments>
struct Widths {
  const Entry<Arguments>& of(int width) const { return width == 4 ? *in_fours : *singly; }

  const Entry<Arguments>* singly;
  const Entry<Arguments>* in_fours;
};

/// The widest pack that divides a run of `count` values.
constexpr int width_for(int64_t count) { return count % 4 == 0 ? 4 : 1; }

}  // namespace plumb::cuda
