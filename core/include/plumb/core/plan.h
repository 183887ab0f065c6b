#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plumb/core/device.h"

// The stages behind compile(): trace, prune, assign types, simplify, fuse, assign layouts, choose kernels,
// plan memory. None of them touches a device.

namespace plumb {

using StepFunction = std::function<Tensors(const Tensors&)>;

/// Calls `function` on placeholders and records its ops, those of gradients and optimisers included.
/// The nodes are float32 until assign_types(), even where an input or state is stored in 16 bits.
Graph trace(const StepFunction& function, const Types& inputs, Precision precision = Precision::fp32);

/// That of the step being traced, and fp32 outside a trace.
Precision traced_precision();

/// Drops the nodes that reach neither an output nor state, and marks the outputs that nothing reads.
Graph prune(Graph graph);

/// Gives each value the element type that the graph's precision calls for, and adds the casts that this
/// needs. The floating operands and results of a product then have one type, as do those of a movement op;
/// other ops may have any mix. Outputs are never 16-bit. Expects a pruned graph and returns one.
Graph assign_types(Graph graph);

/// Drops multiplications by 1, and makes one node of each addition to a counter or a running total. Expects a
/// pruned graph and returns one.
Graph simplify(Graph graph);

/// Applies the rewrites that `target` has kernels for. Expects a pruned graph and returns one.
Graph fuse(Graph graph, const Target& target);

/// Decides where each value lies. Ops that only take another view of their input are dropped, and their
/// readers read its buffer with strides; a Copy is added for a reader whose Layout does not allow those.
/// Expects a pruned graph. No pass may follow it.
Graph assign_layouts(Graph graph);

/// Where everything but state lives in one block of memory. Values whose lives do not overlap share bytes.
struct Arena {
  size_t bytes = 0;
  /// By value id. Those of state mean nothing.
  std::vector<size_t> value_offsets{};
  /// By node.
  std::vector<size_t> workspace_offsets{};
  /// Each thread has its scratch memory in one place all through the step, so that it stays in that core's
  /// caches. Only parts too large for that are left in their workspaces.
  ThreadParts thread_parts{};
  size_t thread_parts_offset = 0;

  bool holds(const ThreadParts& parts) const { return parts.bytes <= thread_parts.bytes; }
};

struct Plan {
  Graph graph;
  /// By node.
  std::vector<Kernel> kernels;
  Arena arena;

  size_t state_bytes() const;
  std::string text() const;
};

/// Runs every stage after trace().
Plan make_plan(Graph graph, const Target& target);

}  // namespace plumb
