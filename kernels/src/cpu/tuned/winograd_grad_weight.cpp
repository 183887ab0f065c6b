#include "cpu/tuned/winograd.h"

// The weights' gradient by Winograd's method. At each position,
//
//   sums [filters, channels] = transformed dy' [filters, tiles] transformed x [tiles, channels],
//
// and a last transform turns the sums into the gradient. As in winograd.cpp, only one side goes through
// memory:
//
//   SumsByTiles keeps the sums. A task is a part of the tiles, which it transforms a block at a time and
//   adds to sums of its own. The parts' sums are added, in order, as they are restored.
//
//   SumsByFilters keeps both sets of tiles. A task is a block of the sums, which it restores at once.

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

/// The stages, each for one block.
struct GradWeightStages {
  GradWeightStages(const Node& given_node, const ConvGeometry& geometry, const simd::Winograd& form,
                   const Context& given_context)
      : node(given_node),
        context(given_context),
        tiling(form, geometry.output, geometry.batch),
        channels(geometry.channels),
        filters(geometry.filters),
        x_grid(tiling.over(geometry.input, channels, geometry.padding)),
        dy_grid(tiling.over(geometry.output, filters)) {}

  int64_t zero_count() const { return tiling.line_values(std::max(channels, filters)); }

  void transform(const Operands& operands, Range tiles, const float* zeros, const simd::Spectrum& x,
                 const simd::Spectrum& dy) const {
    with_activation_type(node, [&]<class T> {
      tiling.transforms<T>().input(operands.in<T>(1), x_grid, tiles.begin, tiles.size(), zeros, x);
      tiling.transforms<T>().output_gradient(operands.in<T>(0), dy_grid, tiles.begin, tiles.size(), zeros,
                                             dy);
    });
  }

  /// Each spectrum starts at the block's first filter, channel and tile.
  struct Block {
    int64_t filter_count, channel_count, tile_count;
    simd::Spectrum dy, x, sums;
    bool accumulate = false;
  };
  void multiply(const Block& block, Lookahead& lookahead) const {
    const int64_t depth = even_block(block.tile_count, most_tiles);
    for (int64_t position = 0; position < tiling.positions; ++position) {
      for (int64_t first = 0; first < block.tile_count; first += depth) {
        context.simd.multiply(
            {.m = block.filter_count,
             // The rows of sums have room for whole vectors.
             .n = round_up(block.channel_count, context.simd.lanes),
             .k = std::min(depth, block.tile_count - first),
             .a = tiles_of(transpose_of(submatrix(matrix_at(block.dy, position), first, 0))),
             .b = panels_at(block.x, position, first),
             .c = block.sums.data + position * block.sums.position,
             .c_row = block.sums.tile,
             .accumulate = block.accumulate || first > 0,
             .ahead = lookahead.take(),
             .by_panels = true,
             .next_b = tiling.after(block.x, position)});
      }
    }
  }

  /// The total of `parts` spectra, which lie `part_stride` apart and start at the block's corner.
  struct Sums {
    simd::Spectrum first;
    int64_t parts = 1, part_stride = 0;
  };
  void restore(const Operands& operands, const Sums& sums, Range some_filters, Range some_channels) const {
    tiling.routines.restore_filter_gradient(sums.first, sums.parts, sums.part_stride, some_filters.size(),
                                            some_channels.begin, some_channels.end, channels,
                                            operands.out() + some_filters.begin * tiling.taps * channels);
  }

  /// The depth of one product.
  static constexpr int64_t most_tiles = 256;

  Node node;
  Context context;
  Tiling tiling;
  int64_t channels, filters;
  simd::TileGrid x_grid, dy_grid;
};

class SumsByTiles {
 public:
  SumsByTiles(const GradWeightStages& stages, Workspace& workspace)
      : stages_(stages),
        parts_(choose_parts()),
        tile_block_(choose_tile_block()),
        zeros_(workspace.add(stages.zero_count())),
        x_(stages.context, workspace, SpectrumBuffer::in_panels,
           {.positions = positions(),
            .rows = tile_block_,
            .columns = stages.channels,
            .threads = stages.context.threads()}),
        dy_(stages.context, workspace, SpectrumBuffer::by_rows,
            {.positions = positions(),
             .rows = tile_block_,
             .columns = stages.filters,
             .threads = stages.context.threads()}),
        sums_(
            stages.context, workspace, SpectrumBuffer::by_rows,
            {.positions = positions(), .rows = stages.filters, .columns = stages.channels, .parts = parts_}) {
  }

  void operator()(const Operands& operands) const {
    std::fill_n(zeros_.at(operands), stages_.zero_count(), 0.0F);
    ThreadPool& pool = stages_.context.pool;
    pool.run(parts_, [&](int64_t part, int thread) { sum_part(operands, part, thread); });
    pool.for_ranges(stages_.filters, grain_for(parts_ * positions() * stages_.channels),
                    [&](int64_t begin, int64_t end) {
                      stages_.restore(operands,
                                      {.first = sums_.at(operands, 0, begin),
                                       .parts = parts_,
                                       .part_stride = sums_.part_stride(operands)},
                                      {begin, end}, {0, stages_.channels});
                    });
  }

 private:
  int64_t positions() const { return stages_.tiling.positions; }

  /// More parts even out the threads, but each must have enough tiles to repay its sums.
  int64_t choose_parts() const {
    constexpr int64_t tiles_worth_sums = 256;
    const int64_t tiles = stages_.tiling.tiles;
    const int64_t threads = stages_.context.threads();
    const int64_t each =
        std::clamp<int64_t>(tiles / (tiles_worth_sums * threads), 1, ThreadPool::tasks_per_thread);
    return std::min(tiles, threads * each);
  }

  /// Enough to fill the second cache, but never so few that reading and writing the sums sets the pace.
  int64_t choose_tile_block() const {
    const int64_t fitting = cache_floats / (positions() * (stages_.channels + stages_.filters));
    return even_block(ceil_div(stages_.tiling.tiles, parts_),
                      std::clamp<int64_t>(fitting, 64, GradWeightStages::most_tiles));
  }

  void sum_part(const Operands& operands, int64_t part, int thread) const {
    const Range tiles = part_of(stages_.tiling.tiles, parts_, part);
    const simd::Spectrum x = x_.at(operands, thread);
    const simd::Spectrum dy = dy_.at(operands, thread);
    for (int64_t first = tiles.begin; first < tiles.end; first += tile_block_) {
      const Range block = block_from(first, tile_block_, tiles.end);
      const Range next = block_from(block.end, tile_block_, tiles.end);
      Lookahead lookahead(positions());
      with_activation_type(stages_.node, [&]<class T> {
        lookahead.add(operands.in<T>(1), stages_.tiling.values_under(next, stages_.x_grid));
        lookahead.add(operands.in<T>(0), stages_.tiling.values_under(next, stages_.dy_grid));
      });
      stages_.transform(operands, block, zeros_.at(operands), x, dy);
      stages_.multiply({.filter_count = stages_.filters,
                        .channel_count = stages_.channels,
                        .tile_count = block.size(),
                        .dy = dy,
                        .x = x,
                        .sums = sums_.at(operands, part),
                        .accumulate = first > tiles.begin},
                       lookahead);
    }
  }

  GradWeightStages stages_;
  int64_t parts_, tile_block_;
  Scratch<float> zeros_;
  SpectrumBuffer x_, dy_, sums_;
};

class SumsByFilters {
 public:
  SumsByFilters(const GradWeightStages& stages, Workspace& workspace)
      : stages_(stages),
        size_(choose_block_size()),
        blocks_{.channels = stages.channels, .width = size_.channels, .lanes = stages.context.simd.lanes},
        zeros_(workspace.add(stages.zero_count())),
        x_(stages.context, workspace, SpectrumBuffer::in_panels,
           {.positions = positions(), .rows = stages.tiling.tiles, .columns = stages.channels}),
        dy_(stages.context, workspace, SpectrumBuffer::by_rows,
            {.positions = positions(), .rows = stages.tiling.tiles, .columns = stages.filters}),
        sums_(stages.context, workspace, SpectrumBuffer::by_rows,
              {.positions = positions(),
               .rows = size_.filters,
               .columns = blocks_.widest(),
               .threads = stages.context.threads()}) {}

  void operator()(const Operands& operands) const {
    std::fill_n(zeros_.at(operands), stages_.zero_count(), 0.0F);
    ThreadPool& pool = stages_.context.pool;
    pool.for_ranges(stages_.tiling.tiles, 1, [&](int64_t begin, int64_t end) {
      stages_.transform(operands, {begin, end}, zeros_.at(operands), x_.at(operands, 0, begin),
                        dy_.at(operands, 0, begin));
    });
    pool.run(ceil_div(stages_.filters, size_.filters) * blocks_.count(), [&](int64_t task, int thread) {
      const Range filters =
          block_from(task / blocks_.count() * size_.filters, size_.filters, stages_.filters);
      sum_block(operands, thread, filters, blocks_[task % blocks_.count()]);
    });
  }

 private:
  struct BlockSize {
    int64_t filters, channels;
  };

  int64_t positions() const { return stages_.tiling.positions; }

  /// Smaller than usual, if that is what gives every thread two blocks.
  BlockSize choose_block_size() const {
    BlockSize size{.filters = 8 * tile_rows, .channels = block_width};
    const auto are_enough = [&] {
      return ceil_div(stages_.filters, size.filters) * ceil_div(stages_.channels, size.channels) >=
             2 * int64_t{stages_.context.threads()};
    };
    while (!are_enough() && size.channels > stages_.context.simd.panel) size.channels /= 2;
    while (!are_enough() && size.filters > tile_rows) size.filters /= 2;
    return size;
  }

  void sum_block(const Operands& operands, int thread, Range filters, Range channels) const {
    const simd::Spectrum sums = sums_.at(operands, thread);
    Lookahead nothing;
    stages_.multiply({.filter_count = filters.size(),
                      .channel_count = channels.size(),
                      .tile_count = stages_.tiling.tiles,
                      .dy = dy_.at(operands, 0, 0, filters.begin),
                      .x = x_.at(operands, 0, 0, channels.begin),
                      .sums = sums},
                     nothing);
    stages_.restore(operands, {.first = sums}, filters, channels);
  }

  GradWeightStages stages_;
  BlockSize size_;
  ChannelBlocks blocks_;
  Scratch<float> zeros_;
  SpectrumBuffer x_, dy_, sums_;
};

}  // namespace

Kernel winograd_grad_weight(const Node& node, const ConvGeometry& geometry, WinogradChoice choice,
                            const Context& context) {
  const GradWeightStages stages(node, geometry, choice.form, context);
  return choice.kept == Kept::filters ? winograd_kernel<SumsByTiles>(choice, stages)
                                      : winograd_kernel<SumsByFilters>(choice, stages);
}

}  // namespace plumb::cpu::tuned
