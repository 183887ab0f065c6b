#pragma once

#include <cstddef>
#include <memory>

#include "plumb/core/tensor.h"

namespace plumb::test {

/// Host memory between two guard zones. All of it starts as signalling NaNs, so a stray read spoils the
/// result and a stray write shows, even one that adds zero. AddressSanitizer also stops at any touch of a
/// guard.
class Guarded {
 public:
  explicit Guarded(size_t bytes);
  explicit Guarded(const Tensor& contents);

  void* data() const { return block_.get() + guard_bytes; }
  Tensor to_tensor(const TensorType& type) const;
  /// Call it once the kernel is done: it lifts the sanitizer's watch.
  bool guards_intact() const;

 private:
  static constexpr size_t guard_bytes = 4096;

  size_t bytes_;
  std::shared_ptr<std::byte> block_;
};

}  // namespace plumb::test
