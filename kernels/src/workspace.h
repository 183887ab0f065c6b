#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "plumb/core/device.h"

namespace plumb {

/// A workspace has the arrays that threads share, and then a part for each thread.
struct WorkspaceSizes {
  size_t shared_bytes = 0;
  ThreadParts threads{};
};

/// Arrays of T in a kernel's workspace: usually one, or one a thread.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  Scratch(size_t offset, size_t stride) : offset_(offset), stride_(stride) {}
  /// In each thread's part, whose place is known only once the whole workspace is laid out.
  Scratch(size_t offset, std::shared_ptr<const WorkspaceSizes> sizes)
      : offset_(offset), sizes_(std::move(sizes)) {}

  template <class As = T>
  As* at(const Operands& operands, int64_t copy = 0) const {
    return reinterpret_cast<As*>(start(operands, copy) + offset_);
  }

 private:
  std::byte* start(const Operands& operands, int64_t copy) const {
    auto* const workspace = static_cast<std::byte*>(operands.workspace);
    if (sizes_ == nullptr) return workspace + copy * stride_;
    if (operands.thread_parts == nullptr)
      return workspace + sizes_->shared_bytes + copy * sizes_->threads.bytes;
    return static_cast<std::byte*>(operands.thread_parts) + copy * operands.thread_stride;
  }

  size_t offset_ = 0, stride_ = 0;
  std::shared_ptr<const WorkspaceSizes> sizes_;
};

/// Lays out a kernel's workspace while the kernel is being built. Each array starts at a multiple of
/// `alignment` bytes, and is one of `Element` unless add() is given a type.
template <class Element, int64_t alignment>
class WorkspaceLayout {
 public:
  WorkspaceLayout() = default;
  /// What is added to a copy leaves the original as it is.
  WorkspaceLayout(const WorkspaceLayout& other)
      : sizes_(std::make_shared<WorkspaceSizes>(*other.sizes_)), own_bytes_(other.own_bytes_) {}
  WorkspaceLayout& operator=(const WorkspaceLayout&) = delete;

  template <class T = Element>
  Scratch<T> add(size_t count, size_t copies = 1) {
    const size_t offset = sizes_->shared_bytes, stride = aligned(count * sizeof(T));
    sizes_->shared_bytes += stride * copies;
    return {offset, stride};
  }

  /// An array for each thread, or for each task if those are fewer. `threads` is the size of the pool.
  template <class T = Element>
  Scratch<T> add_per_thread(size_t count, size_t threads, size_t tasks = SIZE_MAX) {
    if (count == 0) return add<T>(0);
    // A core fetches many rows past the end of a matrix, and would take its neighbour's lines away.
    const size_t gap_bytes = std::min(threads, tasks) > 1 ? 64 << 10 : 0;
    if (tasks < threads) return add<T>(count + gap_bytes / sizeof(T), tasks);
    const size_t offset = own_bytes_;
    own_bytes_ += aligned(count * sizeof(T));
    sizes_->threads = {own_bytes_ + gap_bytes, threads};
    return {offset, sizes_};
  }

  size_t bytes() const { return sizes_->shared_bytes + sizes_->threads.total(); }

  Kernel kernel(std::string name, std::function<void(const Operands&)> enqueue) const {
    Kernel made;
    made.name = std::move(name);
    made.workspace_bytes = bytes();
    made.enqueue = std::move(enqueue);
    made.thread_parts = sizes_->threads;
    return made;
  }

 private:
  static size_t aligned(size_t bytes) { return round_up(static_cast<int64_t>(bytes), alignment); }

  std::shared_ptr<WorkspaceSizes> sizes_ = std::make_shared<WorkspaceSizes>();
  size_t own_bytes_ = 0;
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
