#pragma once

#include <functional>
#include <span>

#include "plumb/core/device.h"

namespace plumb::verify {

/// Host values for the buffers that a node reads; undefined for one left out.
struct NodeInputs {
  Node node;
  Tensors inputs;
};

/// Copies of a node's operands in any memory, each between two guard zones. What holds no values holds NaNs,
/// in every floating format, so a stray read spoils the result and a stray write shows, in float32 even one
/// that adds zero.
///
/// Allocating and waiting are slow on a GPU. So the operands lie in one slab, which serves node after node,
/// and a small one is read back in one copy.
class Bench {
 public:
  using Visit = std::function<void(size_t offset, std::span<const std::byte> piece)>;

  explicit Bench(Memory& memory) : memory_(memory) {}

  /// Takes another node. Throws Error if there is no room, as does the next.
  void load(const NodeInputs& given);
  /// With a workspace of that size, in place of the last.
  const Operands& operands(size_t workspace_bytes);
  const Operands& operands() const { return operands_; }

  /// Gives every operand its first contents.
  void fill();
  /// After a kernel that may have written what it should not.
  void spoil() { is_intact_ = false; }
  /// Fills what a kernel may have written, replays and waits.
  void run(Device& device, const Device::Replay& replay);

  /// Visits a host copy of each piece of an operand, in order. Pieces hold whole values.
  void read(const void* address, size_t bytes, const Visit& visit);
  /// A host copy.
  Tensor read(const void* address, const TensorType& type);
  /// Whether the bits at the address are those of a host tensor.
  bool holds(const void* address, const Tensor& tensor);
  bool guards_intact();

 private:
  struct Slab {
    /// Returns its start. What it held is lost if it has to grow.
    std::byte* reserve(Memory& memory, size_t needed);

    std::shared_ptr<void> block;
    size_t bytes = 0;
  };

  struct Region {
    size_t offset, bytes;
    /// Undefined for NaNs.
    Tensor contents;
    bool is_written;
  };

  std::byte* start() const { return static_cast<std::byte*>(slab_.block.get()); }
  void fill_with_nans(std::byte* address, size_t bytes);
  std::vector<std::byte*> guards() const;

  Memory& memory_;
  Slab slab_, workspace_;
  std::vector<Region> regions_;
  /// Of the slab, which ends in room for copies of the workspace's two guards.
  size_t used_bytes_ = 0;
  size_t workspace_bytes_ = 0;
  Operands operands_;
  bool is_intact_ = false;
  /// A small slab as the last run left it, if `has_snapshot_`; or else the last piece that was read.
  std::vector<std::byte> on_host_;
  bool has_snapshot_ = false;
};

}  // namespace plumb::verify
