#pragma once

#include <cstddef>
#include <memory>

#include "plumb/core/device.h"

namespace plumb::verify {

/// An operand between two guard zones, in any memory. What holds no values holds NaNs, in every floating
/// format, so a stray read spoils the result and a stray write shows, in float32 even one that adds zero.
class Guarded {
 public:
  /// `contents` is a host tensor of that size, or undefined.
  Guarded(Memory& memory, size_t bytes, Tensor contents);

  void* data() const { return block_.get() + guard_bytes; }
  /// Writes the guards and the contents anew.
  void fill() const;
  bool guards_intact() const;
  /// While watched, AddressSanitizer stops at any touch of a guard.
  void watch(bool watched) const;

 private:
  static constexpr size_t guard_bytes = 4096;

  Memory* memory_;
  size_t bytes_;
  Tensor contents_;
  std::shared_ptr<std::byte> block_;
};

/// Host values for what a node reads; undefined for one left out.
struct NodeInputs {
  Node node;
  Tensors inputs;
  Tensor addend{}, gate{};
};

/// Guarded copies of all the operands of one node.
class Bench {
 public:
  Bench(Memory& memory, const NodeInputs& given, size_t workspace_bytes);

  const Operands& operands() const { return operands_; }
  /// Gives every operand its first contents.
  void fill() const;
  /// Fills, replays and waits.
  void run(Device& device, const Device::Replay& replay) const;
  /// A host copy; undefined for a null address.
  Tensor read(const void* address, const TensorType& type) const;
  /// Whether the bits at the address are those of a host tensor.
  bool holds(const void* address, const Tensor& tensor) const;
  bool guards_intact() const;

 private:
  void* add(size_t bytes, const Tensor& contents = {});
  void* copy_of(const Tensor& tensor);

  Memory& memory_;
  std::vector<Guarded> buffers_;
  Operands operands_;
};

}  // namespace plumb::verify
