#pragma once

#include "plumb/core/device.h"

namespace plumb::cuda {

/// A part of a kernel's workspace.
struct Scratch {
  size_t offset = 0;

  template <class T = void>
  T* at(const Operands& operands) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(operands.workspace) + offset);
  }
};

/// Lays out a kernel's workspace while the kernel is being built. Each part is aligned as a tensor is.
class Workspace {
 public:
  Scratch add(size_t bytes) {
    const Scratch scratch{bytes_};
    bytes_ += round_up(static_cast<int64_t>(bytes), Memory::alignment);
    return scratch;
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace plumb::cuda
