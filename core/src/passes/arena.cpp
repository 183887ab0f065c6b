#include "passes/arena.h"

#include <algorithm>

namespace plumb {
namespace {

/// Bytes that are in use from node `first` to node `last`.
struct Block {
  size_t bytes;
  int first, last;
  size_t offset = 0;
};

/// Largest first, each in the lowest gap between the blocks that are alive with it. Returns the total.
size_t place(std::vector<Block>& blocks) {
  std::vector<Block*> by_size;
  by_size.reserve(blocks.size());
  for (Block& block : blocks) by_size.push_back(&block);
  std::ranges::stable_sort(by_size, std::greater{}, &Block::bytes);

  std::vector<const Block*> by_offset;
  size_t total = 0;
  for (Block* block : by_size) {
    for (const Block* other : by_offset) {
      if (other->last < block->first || other->first > block->last) continue;
      if (other->offset >= block->offset + block->bytes) break;
      block->offset = std::max(block->offset, other->offset + other->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, block->offset, {}, &Block::offset), block);
    total = std::max(total, block->offset + block->bytes);
  }
  return total;
}

}  // namespace

Arena plan_arena(const Graph& graph, const std::vector<std::optional<Kernel>>& kernels) {
  std::vector<Block> blocks;
  const auto add_block = [&](size_t bytes, int node) {
    const int64_t aligned = round_up(static_cast<int64_t>(bytes), Memory::alignment);
    blocks.push_back({static_cast<size_t>(aligned), node, node});
    return static_cast<int>(blocks.size()) - 1;
  };
  constexpr int no_block = -1;
  std::vector<int> value_blocks(graph.value_count, no_block);
  const auto keep_until = [&](const Value& value, int node) {
    if (!value.present() || value_blocks[value.id] == no_block) return;
    int& last = blocks[value_blocks[value.id]].last;
    last = std::max(last, node);
  };

  for (const Value& input : graph.inputs) {
    if (input.present()) value_blocks[input.id] = add_block(input.bytes(), -1);
  }
  std::vector<int> workspace_blocks;
  const int node_count = static_cast<int>(graph.nodes.size());
  for (int index = 0; index < node_count; ++index) {
    const Node& node = graph.nodes[index];
    const std::optional<Kernel>& kernel = kernels[index];
    for (const Value& input : node.reads()) keep_until(input, index);
    for (const Value& output : node.outputs) {
      // One that is kept from step to step is made twice, in the same place.
      if (value_blocks[output.id] != no_block) continue;
      value_blocks[output.id] = kernel ? add_block(output.bytes(), index) : value_blocks[node.inputs[0].id];
      if (node.refreshes) blocks.back() = {blocks.back().bytes, -1, node_count};
    }
    workspace_blocks.push_back(add_block(kernel ? kernel->workspace_bytes : 0, index));
  }
  for (const Value& output : graph.outputs) keep_until(output, node_count);

  Arena arena{place(blocks), {}, {}};
  for (const int block : value_blocks)
    arena.value_offsets.push_back(block == no_block ? 0 : blocks[block].offset);
  for (const int block : workspace_blocks) arena.workspace_offsets.push_back(blocks[block].offset);
  return arena;
}

}  // namespace plumb
