#include "cpu/tuned/winograd.h"

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

/// Source channels whose filters are transformed at a time.
constexpr int64_t block_depth = 128;

Size2 mirrored_padding(const ConvGeometry& geometry) {
  return {geometry.kernel.h - 1 - geometry.padding.h, geometry.kernel.w - 1 - geometry.padding.w};
}

/// A forward convolution. The input's gradient is one too: of dy, with the filters mirrored and transposed.
/// Or else, overlapping, it is the forward one's transpose, step by step.
class WinogradConvolution {
 public:
  WinogradConvolution(const Node& node, const ConvGeometry& geometry, WinogradChoice choice,
                      const Context& context, Workspace& workspace)
      : node_(node),
        context_(context),
        backward_(node.op.as<ops::Conv2dGradInput>() != nullptr),
        overlapping_(choice.overlapping),
        mirrored_(backward_ && !overlapping_),
        keeps_filters_(choice.kept == Kept::filters),
        tiling_(choice.form, mirrored_ ? geometry.input : geometry.output, geometry.batch),
        source_(backward_
                    ? simd::TileGrid{geometry.output, tiling_.grid,
                                     mirrored_ ? mirrored_padding(geometry) : 0, geometry.filters}
                    : simd::TileGrid{geometry.input, tiling_.grid, geometry.padding, geometry.channels}),
        result_{backward_ ? geometry.input : geometry.output, tiling_.grid,
                overlapping_ ? geometry.padding : 0, backward_ ? geometry.channels : geometry.filters},
        blocks_{
            result_.channels,
            round_up(keeps_filters_ ? block_width
                                    : std::min(block_width, ceil_div(result_.channels, context.threads())),
                     context.simd.panel),
            context.simd.lanes},
        tile_block_(keeps_filters_ ? choose_tile_block()
                                   : ceil_div(tiling_.tiles, ceil_div(context.threads(), blocks_.count()))),
        depth_block_(even_block(source_.channels, keeps_filters_ ? 32 : block_depth, 16)),
        zeros_(workspace.add(tiling_.line_values(source_.channels))),
        taps_(workspace.add(tiling_.taps * depth_block_ * round_up(blocks_.widest(), context.simd.panel),
                            context.threads())),
        tiles_(context, workspace, tiling_.positions, keeps_filters_ ? tile_block_ : tiling_.tiles,
               source_.channels, SpectrumBuffer::by_rows, keeps_filters_ ? context.threads() : 1),
        filters_(context, workspace, tiling_.positions, keeps_filters_ ? source_.channels : depth_block_,
                 keeps_filters_ ? result_.channels : blocks_.widest(), SpectrumBuffer::in_panels,
                 keeps_filters_ ? 1 : context.threads()),
        products_(context, workspace, tiling_.positions, tile_block_, blocks_.widest(),
                  SpectrumBuffer::by_rows, context.threads()) {}

  void operator()(const Operands& operands) const {
    std::fill_n(zeros_.at(operands), tiling_.line_values(source_.channels), 0.0F);
    keeps_filters_ ? run_by_tiles(operands) : run_by_filters(operands);
  }

 private:
  int64_t choose_tile_block() const {
    // Enough to fill the second cache, but never so few that streaming the filters past them sets the pace.
    const int64_t fitting = cache_floats / (tiling_.positions * (source_.channels + blocks_.widest()));
    const int64_t most = std::clamp<int64_t>(fitting / tile_rows * tile_rows,
                                             std::clamp<int64_t>(source_.channels * 3 / 8, 24, 96), 96);
    if (overlapping_)
      return even_block(ceil_div(tiling_.tiles, context_.threads()), most, tiling_.grid.area());
    return even_block(ceil_div(tiling_.tiles, context_.threads()), most, tile_rows);
  }

  Range tile_range(int64_t index) const {
    return {index * tile_block_, std::min(tiling_.tiles, (index + 1) * tile_block_)};
  }

  void run_by_tiles(const Operands& operands) const {
    const int64_t depths = ceil_div(source_.channels, depth_block_);
    context_.pool.run(blocks_.count() * depths, [&](int64_t task, int thread) {
      const Range channels = blocks_[task / depths];
      const int64_t first = task % depths * depth_block_;
      transform_filters(operands, thread, {first, std::min(source_.channels, first + depth_block_)}, channels,
                        filters_.at(operands, 0, first, channels.begin));
    });
    context_.pool.run(ceil_div(tiling_.tiles, tile_block_),
                      [&](int64_t task, int thread) { run_tiles(operands, thread, tile_range(task)); });
  }

  void run_tiles(const Operands& operands, int thread, Range tiles) const {
    const Range results = tiling_.values_under(tiles, result_);
    const simd::Finish finish = finish_of(node_, operands);
    Lookahead lookahead(blocks_.count() * tiling_.positions);
    for (const float* array : {finish.gate, finish.addend, static_cast<const float*>(operands.out())})
      lookahead.add(array, results);
    // This thread will most likely take the next block too.
    lookahead.add(operands.in(0), tiling_.values_under({tiles.end, tiles.end + tiles.size()}, source_));

    transform_tiles(operands, tiles, tiles_.at(operands, thread));
    for (int64_t block = 0; block < blocks_.count(); ++block) {
      const Range channels = blocks_[block];
      multiply(tiles.size(), channels.size(), {0, source_.channels}, tiles_.at(operands, thread),
               filters_.at(operands, 0, 0, channels.begin), products_.at(operands, thread), lookahead);
      if (overlapping_ && block == 0) std::fill_n(operands.out() + results.begin, results.size(), 0.0F);
      restore(operands, thread, tiles, channels);
    }
    if (overlapping_) finish_in_place(node_, context_, operands, results);
  }

  void run_by_filters(const Operands& operands) const {
    context_.pool.for_ranges(tiling_.tiles, 1, [&](int64_t begin, int64_t end) {
      transform_tiles(operands, {begin, end}, tiles_.at(operands, 0, begin));
    });
    // The tiles are cut too only when there are more threads than blocks of filters.
    context_.pool.run(blocks_.count() * ceil_div(tiling_.tiles, tile_block_), [&](int64_t task, int thread) {
      const int64_t block = task % blocks_.count();
      const Range tiles = tile_range(task / blocks_.count());
      Lookahead nothing(0);
      for (int64_t first = 0; first < source_.channels; first += depth_block_) {
        const Range depth{first, std::min(source_.channels, first + depth_block_)};
        transform_filters(operands, thread, depth, blocks_[block], filters_.at(operands, thread));
        multiply(tiles.size(), blocks_[block].size(), depth, tiles_.at(operands, 0, tiles.begin),
                 filters_.at(operands, thread), products_.at(operands, thread), nothing);
      }
      restore(operands, thread, tiles, blocks_[block]);
    });
  }

  void transform_tiles(const Operands& operands, Range tiles, const simd::Spectrum& to) const {
    (overlapping_ ? tiling_.routines.transform_output_gradient : tiling_.routines.transform_input)(
        operands.in(0), source_, tiles.begin, tiles.size(), zeros_.at(operands), to);
  }

  /// The filters that take source channels `depth` to result channels `channels`.
  void transform_filters(const Operands& operands, int thread, Range depth, Range channels,
                         const simd::Spectrum& to) const {
    const int64_t panel = context_.simd.panel;
    const int64_t count = depth.size() * panel;
    const int64_t tap_stride = backward_ ? result_.channels : source_.channels;
    const int64_t row = backward_ ? tiling_.taps * tap_stride : 1;
    const int64_t column = backward_ ? 1 : tiling_.taps * tap_stride;
    const float* corner = operands.in(1) + depth.begin * row + channels.begin * column;
    float* const taps = taps_.at(operands, thread);
    for (int64_t tap = 0; tap < tiling_.taps; ++tap) {
      context_.simd.pack_columns(
          {corner + (mirrored_ ? tiling_.taps - 1 - tap : tap) * tap_stride, row, column}, depth.size(),
          channels.size(), taps + tap * count, tiling_.taps * count);
    }
    for (int64_t index = 0; index * panel < channels.size(); ++index) {
      tiling_.routines.transform_filters(taps + index * tiling_.taps * count, count,
                                         to.data + index * to.panel, to.position);
    }
  }

  void multiply(int64_t m, int64_t n, Range depth, const simd::Spectrum& tiles, const simd::Spectrum& filters,
                const simd::Spectrum& products, Lookahead& lookahead) const {
    for (int64_t position = 0; position < tiling_.positions; ++position) {
      const float* b = filters.data + position * filters.position;
      // The rows of products have room for whole vectors.
      context_.simd.multiply({m,
                              round_up(n, context_.simd.lanes),
                              depth.size(),
                              tiles.data + position * tiles.position + depth.begin,
                              tile_rows * tiles.tile,
                              tiles.tile,
                              1,
                              b,
                              filters.panel,
                              filters.tile,
                              products.data + position * products.position,
                              products.tile,
                              depth.begin > 0,
                              {},
                              lookahead.take(),
                              keeps_filters_,
                              position + 1 < tiling_.positions ? b + filters.position : nullptr});
    }
  }

  void restore(const Operands& operands, int thread, Range tiles, Range channels) const {
    if (overlapping_) {
      return tiling_.routines.add_input_gradient(products_.at(operands, thread), result_, tiles.begin,
                                                 tiles.size(), channels.begin, channels.end, operands.out());
    }
    tiling_.routines.restore_output(products_.at(operands, thread), result_, tiles.begin, tiles.size(),
                                    channels.begin, channels.end, operands.out(),
                                    finish_of(node_, operands, backward_ ? nullptr : operands.in(2)));
  }

  Node node_;
  Context context_;
  bool backward_, overlapping_, mirrored_, keeps_filters_;
  Tiling tiling_;
  simd::TileGrid source_, result_;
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
  Workspace workspace;
  WinogradConvolution run(node, geometry, choice, context, workspace);
  return {name_of(choice), workspace.bytes(), std::move(run)};
}

}  // namespace plumb::cpu::tuned
