#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace plumb {

/// An address space: the host's, or one GPU's.
class Memory {
 public:
  /// What cuDNN and cuBLASLt assume of every tensor.
  static constexpr size_t alignment = 256;

  virtual ~Memory() = default;
  /// Uninitialised bytes. Throws Error, saying how much was needed, when there is not enough.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// Either side may be host memory. It is ordered after earlier work, and done with the host side on return.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// From an address here that allocate() did not give, to one that it did or to the host. It waits.
  virtual void copy_foreign(void* to, const void* from, size_t bytes) { copy(to, from, bytes); }
  /// Nothing for the host.
  virtual std::optional<int> gpu_index() const { return std::nullopt; }
};

const std::shared_ptr<Memory>& host_memory();

/// The bytes behind a tensor. They follow the device that uses them.
class Storage {
 public:
  Storage(std::shared_ptr<Memory> memory, size_t bytes);
  /// Over bytes that are already in `memory`.
  Storage(std::shared_ptr<Memory> memory, size_t bytes, std::shared_ptr<void> block);

  void* data() const { return block().get(); }
  const std::shared_ptr<void>& block() const {
    std::atomic_ref(touches_).fetch_add(1, std::memory_order_relaxed);
    return block_;
  }
  /// How often its address has been asked for: while that stays the same, so do the bytes. Nothing while they
  /// are shared with something that could write them at any time.
  std::optional<uint64_t> touches() const {
    if (block_.use_count() > 1) return std::nullopt;
    return std::atomic_ref(touches_).load(std::memory_order_relaxed);
  }
  size_t bytes() const { return bytes_; }
  Memory& memory() const { return *memory_; }
  bool on_host() const { return memory_ == host_memory(); }

  /// Does nothing if the bytes are already there.
  void move_to(const std::shared_ptr<Memory>& memory);
  /// Copies all of these bytes to an address in `memory`.
  void copy_to(void* address, Memory& memory) const;

 private:
  std::shared_ptr<Memory> memory_;
  std::shared_ptr<void> block_;
  size_t bytes_;
  mutable uint64_t touches_ = 0;
};

}  // namespace plumb
