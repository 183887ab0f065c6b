#include "passes/arena.h"

#include <algorithm>
#include <map>

#include "plumb/core/flow.h"

namespace plumb {
namespace {

/// Bytes that are in use from node `first` to node `last`.
struct Block {
  size_t bytes;
  int first, last;
  size_t offset = 0;
};

/// Ranges of bytes, merged where they touch.
class Ranges {
 public:
  void add(size_t begin, size_t end) {
    auto range = begins_.lower_bound(begin);
    for (; range != begins_.end() && range->second <= end; range = begins_.erase(range)) {
      begin = std::min(begin, range->second);
      end = std::max(end, range->first);
    }
    begins_.emplace_hint(range, end, begin);
  }

  /// The lowest offset, from `offset` on, at which `bytes` are free.
  size_t first_gap(size_t offset, size_t bytes) const {
    for (auto range = begins_.upper_bound(offset); range != begins_.end() && range->second < offset + bytes;
         ++range)
      offset = range->first;
    return offset;
  }

 private:
  /// By end.
  std::map<size_t, size_t> begins_;
};

/// The bytes in use at each time, as a segment tree, so that placing a block does not visit all the others.
class Timeline {
 public:
  explicit Timeline(int node_count) : last_(node_count), spans_(4 * (node_count + 2)) {}

  /// Puts the block in the lowest gap between those that are alive with it.
  void place(Block& block) {
    in_the_way_.clear();
    visit(block, [&](const Span& span, bool is_covered) {
      in_the_way_.push_back(is_covered ? &span.at_some_time : &span.throughout);
    });
    for (bool has_moved = true; has_moved;) {
      const size_t tried = block.offset;
      for (const Ranges* used : in_the_way_) block.offset = used->first_gap(block.offset, block.bytes);
      has_moved = block.offset != tried;
    }
    visit(block, [&](Span& span, bool is_covered) {
      span.at_some_time.add(block.offset, block.offset + block.bytes);
      if (is_covered) span.throughout.add(block.offset, block.offset + block.bytes);
    });
  }

 private:
  /// A stretch of time. Blocks that live throughout its parent are noted there instead.
  struct Span {
    Ranges throughout, at_some_time;
  };

  /// Calls body(span, is_covered) for the spans that a block's life is cut into, and for their ancestors.
  template <class Body>
  void visit(const Block& block, const Body& body) {
    const auto descend = [&](const auto& self, size_t index, int first, int last) -> void {
      if (block.last < first || block.first > last) return;
      const bool is_covered = block.first <= first && last <= block.last;
      body(spans_[index], is_covered);
      if (is_covered) return;
      const int middle = first + (last - first) / 2;
      self(self, 2 * index, first, middle);
      self(self, 2 * index + 1, middle + 1, last);
    };
    descend(descend, 1, -1, last_);
  }

  int last_;
  std::vector<Span> spans_;
  std::vector<const Ranges*> in_the_way_;
};

/// Largest first. Returns the total.
size_t place(std::vector<Block>& blocks, int node_count) {
  std::vector<Block*> by_size;
  for (Block& block : blocks) {
    if (block.bytes > 0) by_size.push_back(&block);
  }
  std::ranges::stable_sort(by_size, std::greater{}, &Block::bytes);
  Timeline timeline(node_count);
  size_t total = 0;
  for (Block* block : by_size) {
    timeline.place(*block);
    total = std::max(total, block->offset + block->bytes);
  }
  return total;
}

/// Room for the parts of every kernel whose parts fit in a cache.
ThreadParts common_thread_parts(const std::vector<Kernel>& kernels) {
  constexpr size_t most_bytes = 2 << 20;
  ThreadParts common;
  for (const Kernel& kernel : kernels) {
    const ThreadParts& own = kernel.thread_parts;
    if (own.bytes <= most_bytes)
      common = {std::max(common.bytes, own.bytes), std::max(common.count, own.count)};
  }
  return common;
}

}  // namespace

Arena plan_arena(const Graph& graph, const std::vector<Kernel>& kernels, const Target& target) {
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
  const Flow flow(graph);
  const auto is_spent = [&](const Value& value, int node) {
    const int maker = flow.maker[value.id];
    return maker != Flow::outside && !graph.nodes[maker].refreshes && flow.readers[value.id].back() == node;
  };
  Arena arena{.thread_parts = common_thread_parts(kernels)};
  std::vector<int> workspace_blocks;
  const int node_count = static_cast<int>(graph.nodes.size());
  for (int index = 0; index < node_count; ++index) {
    const Node& node = graph.nodes[index];
    for (const Value& input : node.reads()) keep_until(input, index);
    const auto in_place = std::ranges::find_if(kernels[index].in_place, [&](const InPlace& pair) {
      return pair.suits(node) && is_spent(node.inputs[pair.input], index);
    });
    if (in_place != kernels[index].in_place.end() && !node.refreshes)
      value_blocks[node.outputs[in_place->output].id] = value_blocks[node.inputs[in_place->input].id];
    for (const Value& output : node.outputs) {
      // It is in an input's place, or is kept from step to step, and so made twice in the same place.
      if (value_blocks[output.id] != no_block) continue;
      value_blocks[output.id] = add_block(output.bytes(), index);
      if (node.refreshes) blocks.back() = {blocks.back().bytes, -1, node_count};
    }
    const ThreadParts& parts = kernels[index].thread_parts;
    workspace_blocks.push_back(
        add_block(kernels[index].workspace_bytes - (arena.holds(parts) ? parts.total() : 0), index));
  }
  for (const Value& output : graph.outputs) keep_until(output, node_count);
  for (Block& block : blocks) block.last = std::min(block.last + target.reuse_delay(block.bytes), node_count);

  arena.thread_parts_offset = place(blocks, node_count);
  arena.bytes = arena.thread_parts_offset + arena.thread_parts.total();
  for (const int block : value_blocks)
    arena.value_offsets.push_back(block == no_block ? 0 : blocks[block].offset);
  for (const int block : workspace_blocks) arena.workspace_offsets.push_back(blocks[block].offset);
  return arena;
}

}  // namespace plumb
