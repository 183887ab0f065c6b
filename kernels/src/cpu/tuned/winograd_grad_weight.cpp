#include "cpu/tuned/winograd.h"

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

/// Each part of the tiles has sums of its own. More parts even out the threads, but each must repay its sums.
int64_t choose_parts(int64_t tiles, int64_t threads) {
  return std::min(tiles,
                  threads * std::clamp<int64_t>(tiles / (256 * threads), 1, ThreadPool::tasks_per_thread));
}

/// The filters and channels whose sums are made at a time: fewer, if that is what gives every thread some.
Size2 choose_sum_block(const ConvGeometry& geometry, const Context& context) {
  Size2 block{8 * tile_rows, block_width};
  const auto is_enough = [&] {
    return ceil_div(geometry.filters, block.h) * ceil_div(geometry.channels, block.w) >=
           2 * int64_t{context.threads()};
  };
  while (!is_enough() && block.w > context.simd.panel) block.w /= 2;
  while (!is_enough() && block.h > tile_rows) block.h /= 2;
  return block;
}

/// At each position, sums [filters, channels] = transformed dy' [filters, tiles] transformed x [tiles,
/// channels].
class WinogradGradWeight {
 public:
  WinogradGradWeight(const ConvGeometry& geometry, WinogradChoice choice, const Context& context,
                     Workspace& workspace)
      : context_(context),
        keeps_filters_(choice.kept == Kept::filters),
        tiling_(choice.form, geometry.output, geometry.batch),
        x_grid_{geometry.input, tiling_.grid, geometry.padding, geometry.channels},
        dy_grid_{geometry.output, tiling_.grid, 0, geometry.filters},
        parts_(choose_parts(tiling_.tiles, context.threads())),
        tile_block_(keeps_filters_ ? choose_tile_block() : tiling_.tiles),
        filter_block_(choose_sum_block(geometry, context).h),
        blocks_{geometry.channels, choose_sum_block(geometry, context).w, context.simd.lanes},
        zeros_(workspace.add(zero_count())),
        x_(context, workspace, tiling_.positions, tile_block_, geometry.channels, SpectrumBuffer::in_panels,
           keeps_filters_ ? parts_ : 1),
        dy_(context, workspace, tiling_.positions, tile_block_, geometry.filters, SpectrumBuffer::by_rows,
            keeps_filters_ ? parts_ : 1),
        sums_(context, workspace, tiling_.positions, keeps_filters_ ? geometry.filters : filter_block_,
              keeps_filters_ ? geometry.channels : blocks_.widest(), SpectrumBuffer::by_rows,
              keeps_filters_ ? parts_ : context.threads()) {}

  void operator()(const Operands& operands) const {
    std::fill_n(zeros_.at(operands), zero_count(), 0.0F);
    keeps_filters_ ? run_by_tiles(operands) : run_by_filters(operands);
  }

 private:
  int64_t zero_count() const { return tiling_.line_values(std::max(x_grid_.channels, dy_grid_.channels)); }

  int64_t choose_tile_block() const {
    const int64_t fitting = cache_floats / (tiling_.positions * (x_grid_.channels + dy_grid_.channels));
    return even_block(ceil_div(tiling_.tiles, parts_), std::clamp<int64_t>(fitting, 64, 256));
  }

  void run_by_tiles(const Operands& operands) const {
    const int64_t channels = x_grid_.channels;
    context_.pool.run(parts_, [&](int64_t part, int) {
      const Range tiles = part_of(tiling_.tiles, parts_, part);
      for (int64_t first = tiles.begin; first < tiles.end; first += tile_block_) {
        const Range block{first, std::min(tiles.end, first + tile_block_)};
        const Range next{block.end, std::min(tiles.end, block.end + tile_block_)};
        Lookahead lookahead(tiling_.positions);
        lookahead.add(operands.in(1), tiling_.values_under(next, x_grid_));
        lookahead.add(operands.in(0), tiling_.values_under(next, dy_grid_));
        transform(operands, block, x_.at(operands, part), dy_.at(operands, part));
        multiply(dy_grid_.channels, channels, block.size(), dy_.at(operands, part), x_.at(operands, part),
                 sums_.at(operands, part), first > tiles.begin, lookahead);
      }
    });
    context_.pool.for_ranges(
        dy_grid_.channels, grain_for(parts_ * tiling_.positions * channels), [&](int64_t begin, int64_t end) {
          tiling_.routines.restore_filter_gradient(sums_.at(operands, 0, begin), parts_, sums_.copy_stride(),
                                                   end - begin, 0, channels, channels,
                                                   operands.out() + begin * tiling_.taps * channels);
        });
  }

  void run_by_filters(const Operands& operands) const {
    context_.pool.for_ranges(tiling_.tiles, 1, [&](int64_t begin, int64_t end) {
      transform(operands, {begin, end}, x_.at(operands, 0, begin), dy_.at(operands, 0, begin));
    });
    const int64_t filter_blocks = ceil_div(dy_grid_.channels, filter_block_);
    context_.pool.run(filter_blocks * blocks_.count(), [&](int64_t task, int thread) {
      const int64_t first = task / blocks_.count() * filter_block_;
      const int64_t filters = std::min(filter_block_, dy_grid_.channels - first);
      const Range channels = blocks_[task % blocks_.count()];
      Lookahead nothing(0);
      multiply(filters, channels.size(), tiling_.tiles, dy_.at(operands, 0, 0, first),
               x_.at(operands, 0, 0, channels.begin), sums_.at(operands, thread), false, nothing);
      tiling_.routines.restore_filter_gradient(sums_.at(operands, thread), 1, 0, filters, channels.begin,
                                               channels.end, x_grid_.channels,
                                               operands.out() + first * tiling_.taps * x_grid_.channels);
    });
  }

  void transform(const Operands& operands, Range tiles, const simd::Spectrum& x,
                 const simd::Spectrum& dy) const {
    const float* zeros = zeros_.at(operands);
    tiling_.routines.transform_input(operands.in(1), x_grid_, tiles.begin, tiles.size(), zeros, x);
    tiling_.routines.transform_output_gradient(operands.in(0), dy_grid_, tiles.begin, tiles.size(), zeros,
                                               dy);
  }

  void multiply(int64_t filters, int64_t channels, int64_t tiles, const simd::Spectrum& dy,
                const simd::Spectrum& x, const simd::Spectrum& sums, bool accumulate,
                Lookahead& lookahead) const {
    const int64_t depth = even_block(tiles, 256);
    for (int64_t position = 0; position < tiling_.positions; ++position) {
      for (int64_t first = 0; first < tiles; first += depth) {
        context_.simd.multiply(
            {filters,
             round_up(channels, context_.simd.lanes),
             std::min(depth, tiles - first),
             dy.data + position * dy.position + first * dy.tile,
             tile_rows,
             1,
             dy.tile,
             x.data + position * x.position + first * x.tile,
             x.panel,
             x.tile,
             sums.data + position * sums.position,
             sums.tile,
             accumulate || first > 0,
             {},
             lookahead.take(),
             true,
             position + 1 < tiling_.positions ? x.data + (position + 1) * x.position : nullptr});
      }
    }
  }

  Context context_;
  bool keeps_filters_;
  Tiling tiling_;
  simd::TileGrid x_grid_, dy_grid_;
  int64_t parts_, tile_block_, filter_block_;
  ChannelBlocks blocks_;
  Scratch<float> zeros_;
  SpectrumBuffer x_, dy_, sums_;
};

}  // namespace

Kernel winograd_grad_weight(const ConvGeometry& geometry, WinogradChoice choice, const Context& context) {
  Workspace workspace;
  const WinogradGradWeight run(geometry, choice, context, workspace);
  return {name_of(choice), workspace.bytes(), run};
}

}  // namespace plumb::cpu::tuned
