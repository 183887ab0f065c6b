#pragma once

#include <cstddef>
#include <cstdint>

#include "plumb/core/device.h"

namespace plumb::cpu {

/// `copies` arrays of T in a kernel's workspace, usually one, or one a thread. Each starts on a cache line.
template <class T>
struct Scratch {
  size_t offset = 0;
  size_t stride = 0;

  T* at(const Operands& operands, int64_t copy = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(operands.workspace) + offset + copy * stride);
  }
};

/// Lays out a kernel's workspace while the kernel is being built.
class Workspace {
 public:
  template <class T = float>
  Scratch<T> add(int64_t count, int64_t copies = 1) {
    const Scratch<T> scratch{bytes_, static_cast<size_t>(round_up(count * int64_t{sizeof(T)}, 64))};
    bytes_ += scratch.stride * copies;
    return scratch;
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace plumb::cpu
