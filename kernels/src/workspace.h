#pragma once

#include <cstddef>
#include <cstdint>

#include "plumb/core/device.h"

namespace plumb {

/// `copies` arrays of T in a kernel's workspace, usually one, or one a thread.
template <class T>
struct Scratch {
  size_t offset = 0;
  size_t stride = 0;

  template <class As = T>
  As* at(const Operands& operands, int64_t copy = 0) const {
    return reinterpret_cast<As*>(static_cast<std::byte*>(operands.workspace) + offset + copy * stride);
  }
};

/// Lays out a kernel's workspace while the kernel is being built. Each array starts at a multiple of
/// `alignment` bytes, and is one of `Element` unless add() is given a type.
template <class Element, int64_t alignment>
class WorkspaceLayout {
 public:
  template <class T = Element>
  Scratch<T> add(size_t count, size_t copies = 1) {
    const Scratch<T> scratch{
        bytes_, static_cast<size_t>(round_up(static_cast<int64_t>(count * sizeof(T)), alignment))};
    bytes_ += scratch.stride * copies;
    return scratch;
  }
  /// A copy for each thread, with room between them. A core fetches past the end of what it reads, and would
  /// take its neighbour's lines away.
  template <class T = Element>
  Scratch<T> add_per_thread(size_t count, size_t threads) {
    constexpr size_t gap_bytes = 8 << 10;
    return add<T>(count > 0 && threads > 1 ? count + gap_bytes / sizeof(T) : count, threads);
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

namespace cpu {
/// Each array starts on a cache line.
using Workspace = WorkspaceLayout<float, 64>;
}  // namespace cpu

namespace cuda {
/// Sizes are in bytes, since the element type follows the precision. Each array is aligned as a tensor is.
using Workspace = WorkspaceLayout<std::byte, Memory::alignment>;
}  // namespace cuda

}  // namespace plumb
