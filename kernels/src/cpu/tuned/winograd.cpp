#include "cpu/tuned/staging.h"
#include "cpu/tuned/winograd_stages.h"

// The blocking of a Winograd convolution, and of its input's gradient.
//
// Transformed, the tiles and the filters are up to four times their size, and should not both go through
// memory. So one is kept whole for all threads, and each thread makes the other a block at a time, in its
// cache:
//
//   ByTiles keeps the filters. A task is a block of tiles, which meets every block of the result's channels.
//
//   ByFilters keeps the tiles. A task is a block of the result's channels, whose filters meet all the tiles.
//
// convolution.cpp chooses between them by cost.

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

/// The result's channels, in blocks of whole panels.
ChannelBlocks result_blocks(const WinogradStages& stages, int64_t width) {
  const simd::Routines& simd = stages.context.simd;
  return {.channels = stages.result.channels, .width = round_up(width, simd.panel), .lanes = simd.lanes};
}

/// The source's channels whose filters are transformed at a time.
int64_t filter_depth(const WinogradStages& stages, int64_t most) {
  return even_block(stages.source.channels, most, 16);
}

template <class T>
class ByTiles {
 public:
  ByTiles(const WinogradStages& stages, Workspace& workspace)
      : stages_(stages),
        blocks_(result_blocks(stages, block_width)),
        tile_block_(choose_tile_block()),
        depth_block_(filter_depth(stages, 32)),
        zeros_(workspace.add(stages.zero_count())),
        taps_(workspace.add_per_thread(stages.tap_count(depth_block_, blocks_.widest()), threads())),
        tiles_(stages.context, workspace, SpectrumBuffer::by_rows,
               {.positions = positions(),
                .rows = tile_block_,
                .columns = stages.source.channels,
                .threads = threads()}),
        filters_(
            stages.context, workspace, SpectrumBuffer::in_panels,
            {.positions = positions(), .rows = stages.source.channels, .columns = stages.result.channels}),
        products_(stages.context, workspace, SpectrumBuffer::by_rows,
                  {.positions = positions(),
                   .rows = tile_block_,
                   .columns = blocks_.widest(),
                   .threads = threads()}),
        sums_(stages.context, workspace, stages.node.outputs[0],
              overlaps() ? stages.tiling.values_under({0, tile_block_}, stages.result).size() : 0) {}

  void operator()(const Operands& operands) const {
    std::fill_n(zeros_.at(operands), stages_.zero_count(), 0.0F);
    transform_all_filters(operands);
    const int64_t tiles = stages_.tiling.tiles;
    stages_.context.pool.run(ceil_div(tiles, tile_block_), [&](int64_t task, int thread) {
      convolve(operands, thread, block_from(task * tile_block_, tile_block_, tiles));
    });
  }

 private:
  int threads() const { return stages_.context.threads(); }
  int64_t positions() const { return stages_.tiling.positions; }
  bool overlaps() const { return stages_.mode == WinogradStages::overlapping; }

  /// Enough to fill the second cache, but never so few that streaming the filters past them sets the pace.
  int64_t choose_tile_block() const {
    const int64_t depth = stages_.source.channels;
    const int64_t fitting = cache_floats / (positions() * (depth + blocks_.widest()));
    const int64_t fewest = std::clamp<int64_t>(depth * 3 / 8, 24, most_block_tiles);
    const int64_t most = std::clamp(fitting / tile_rows * tile_rows, fewest, most_block_tiles);
    // Tiles that overlap add to the same values, so one thread must have all of an image's.
    const int64_t grain = overlaps() ? stages_.tiling.grid.area() : tile_rows;
    return even_block(ceil_div(stages_.tiling.tiles, threads()), most, grain);
  }

  void transform_all_filters(const Operands& operands) const {
    const int64_t depths = ceil_div(stages_.source.channels, depth_block_);
    stages_.context.pool.run(blocks_.count() * depths, [&](int64_t task, int thread) {
      const Range channels = blocks_[task / depths];
      const Range depth = block_from(task % depths * depth_block_, depth_block_, stages_.source.channels);
      stages_.transform_filters(operands, depth, channels, taps_.at(operands, thread),
                                filters_.at(operands, 0, depth.begin, channels.begin));
    });
  }

  /// What the products of these tiles fetch meanwhile: all that storing their results touches, and the source
  /// of the next tiles, which this thread will most likely take too.
  Lookahead lookahead_for(const Operands& operands, Range tiles, Range results) const {
    Lookahead lookahead(blocks_.count() * positions());
    const simd::EpilogueOf<T> epilogue = epilogue_of<T>(stages_.node, operands);
    lookahead.add(epilogue.relu_output, results);
    lookahead.add(epilogue.addend, results);
    lookahead.add(operands.out<T>(), results);
    lookahead.add(operands.in<T>(0),
                  stages_.tiling.values_under({tiles.end, tiles.end + tiles.size()}, stages_.source));
    return lookahead;
  }

  void convolve(const Operands& operands, int thread, Range tiles) const {
    const Range results = stages_.tiling.values_under(tiles, stages_.result);
    Lookahead lookahead = lookahead_for(operands, tiles, results);
    const simd::Spectrum transformed = tiles_.at(operands, thread);
    const simd::Spectrum products = products_.at(operands, thread);
    stages_.transform_tiles(operands, tiles, zeros_.at(operands), transformed);
    for (int64_t block = 0; block < blocks_.count(); ++block) {
      const Range channels = blocks_[block];
      stages_.multiply({.tile_count = tiles.size(),
                        .channel_count = channels.size(),
                        .depth = {0, stages_.source.channels},
                        .tiles = transformed,
                        .filters = filters_.at(operands, 0, 0, channels.begin),
                        .products = products},
                       lookahead);
      if (!overlaps()) {
        stages_.restore(operands, products, tiles, channels);
        continue;
      }
      float* const sums = sums_.place(operands, thread, results.begin);
      // Not sooner, so that the products have had time to fetch it.
      if (block == 0) std::fill_n(sums, results.size(), 0.0F);
      stages_.tiling.routines.add_input_gradient(products, stages_.result, 0, tiles.size(), channels.begin,
                                                 channels.end, sums);
    }
    if (overlaps()) sums_.finish(stages_.node, operands, thread, results);
  }

  WinogradStages stages_;
  ChannelBlocks blocks_;
  int64_t tile_block_, depth_block_;
  Scratch<float> zeros_, taps_;
  SpectrumBuffer tiles_, filters_, products_;
  /// Where tiles that overlap are added up.
  Staging sums_;
};

class ByFilters {
 public:
  ByFilters(const WinogradStages& stages, Workspace& workspace)
      : stages_(stages),
        blocks_(result_blocks(stages, choose_block_width())),
        tile_block_(choose_tile_block()),
        depth_block_(filter_depth(stages, 128)),
        zeros_(workspace.add(stages.zero_count())),
        taps_(workspace.add_per_thread(stages.tap_count(depth_block_, blocks_.widest()), threads())),
        tiles_(stages.context, workspace, SpectrumBuffer::by_rows,
               {.positions = positions(), .rows = stages.tiling.tiles, .columns = stages.source.channels}),
        filters_(stages.context, workspace, SpectrumBuffer::in_panels,
                 {.positions = positions(),
                  .rows = depth_block_,
                  .columns = blocks_.widest(),
                  .threads = threads()}),
        products_(stages.context, workspace, SpectrumBuffer::by_rows,
                  {.positions = positions(),
                   .rows = tile_block_,
                   .columns = blocks_.widest(),
                   .threads = threads()}) {}

  void operator()(const Operands& operands) const {
    std::fill_n(zeros_.at(operands), stages_.zero_count(), 0.0F);
    const int64_t tiles = stages_.tiling.tiles;
    stages_.context.pool.for_ranges(tiles, 1, [&](int64_t begin, int64_t end) {
      stages_.transform_tiles(operands, {begin, end}, zeros_.at(operands), tiles_.at(operands, 0, begin));
    });
    stages_.context.pool.run(blocks_.count() * ceil_div(tiles, tile_block_), [&](int64_t task, int thread) {
      convolve(operands, thread, block_from(task / blocks_.count() * tile_block_, tile_block_, tiles),
               blocks_[task % blocks_.count()]);
    });
  }

 private:
  int threads() const { return stages_.context.threads(); }
  int64_t positions() const { return stages_.tiling.positions; }

  /// Narrower than usual, if that is what gives every thread a block.
  int64_t choose_block_width() const {
    return std::min(block_width, ceil_div(stages_.result.channels, threads()));
  }

  /// All the tiles, unless there are still more threads than blocks of channels.
  int64_t choose_tile_block() const {
    return ceil_div(stages_.tiling.tiles, ceil_div(threads(), blocks_.count()));
  }

  void convolve(const Operands& operands, int thread, Range tiles, Range channels) const {
    const simd::Spectrum filters = filters_.at(operands, thread);
    const simd::Spectrum products = products_.at(operands, thread);
    Lookahead nothing;
    for (int64_t first = 0; first < stages_.source.channels; first += depth_block_) {
      const Range depth = block_from(first, depth_block_, stages_.source.channels);
      stages_.transform_filters(operands, depth, channels, taps_.at(operands, thread), filters);
      stages_.multiply({.tile_count = tiles.size(),
                        .channel_count = channels.size(),
                        .depth = depth,
                        .tiles = tiles_.at(operands, 0, tiles.begin),
                        .filters = filters,
                        .products = products},
                       nothing);
    }
    stages_.restore(operands, products, tiles, channels);
  }

  WinogradStages stages_;
  ChannelBlocks blocks_;
  int64_t tile_block_, depth_block_;
  Scratch<float> zeros_, taps_;
  SpectrumBuffer tiles_, filters_, products_;
};

}  // namespace

bool suits_winograd(const ConvGeometry& geometry, const simd::Winograd& form, const Context& context) {
  return geometry.kernel == form.taps && geometry.stride == 1 && geometry.dilation == 1 &&
         geometry.groups == 1 && geometry.padding.h < form.taps && geometry.padding.w < form.taps &&
         std::min(geometry.channels, geometry.filters) >= context.simd.lanes;
}

Kernel winograd_convolution(const Node& node, const ConvGeometry& geometry, WinogradChoice choice,
                            const Context& context) {
  const WinogradStages stages(node, geometry, choice, context);
  if (choice.kept == Kept::tiles) return winograd_kernel<ByFilters>(choice, stages);
  return with_activation_type(node, [&]<class T> { return winograd_kernel<ByTiles<T>>(choice, stages); });
}

}  // namespace plumb::cpu::tuned
