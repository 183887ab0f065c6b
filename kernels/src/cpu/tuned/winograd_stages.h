#pragma once

#include "cpu/tuned/winograd.h"

namespace plumb::cpu::tuned {

/// The four stages of a Winograd convolution from `source` maps to `result` maps, each for one block. At each
/// position, products [tiles, result channels] = tiles [tiles, source channels] filters [source channels,
/// result channels]. winograd.cpp chooses the blocks, and holds the spectra.
class WinogradStages {
 public:
  enum Mode : uint8_t {
    forward,
    /// The input's gradient as a forward convolution of dy, with the filters mirrored and transposed.
    mirrored,
    /// The input's gradient as the transpose of each forward stage. The result's tiles overlap, and are
    /// added.
    overlapping
  };

  WinogradStages(const Node& node, const ConvGeometry& geometry, WinogradChoice choice,
                 const Context& context);

  /// The floats that transform_tiles() wants in `zeros`, and transform_filters() in `taps`.
  int64_t zero_count() const { return tiling.line_values(source.channels); }
  int64_t tap_count(int64_t depth, int64_t channels) const {
    return tiling.taps * depth * round_up(channels, context.simd.panel);
  }

  void transform_tiles(const Operands& operands, Range tiles, const float* zeros,
                       const simd::Spectrum& to) const;
  /// The filters that take the source's channels `depth` to the result's `channels`.
  void transform_filters(const Operands& operands, Range depth, Range channels, float* taps,
                         const simd::Spectrum& to) const;

  /// Each spectrum starts at the block's first tile and result channel. `tiles` has all the source's
  /// channels, and `filters` only those of `depth`. A depth that is not the first is added to `products`.
  struct Block {
    int64_t tile_count, channel_count;
    Range depth;
    simd::Spectrum tiles, filters, products;
  };
  void multiply(const Block& block, Lookahead& lookahead) const;

  /// Stores a block of the result, with its epilogue. Not for tiles that overlap.
  void restore(const Operands& operands, const simd::Spectrum& products, Range tiles, Range channels) const;

  Node node;
  Context context;
  Mode mode;
  Kept kept;
  Tiling tiling;
  simd::TileGrid source, result;
};

}  // namespace plumb::cpu::tuned
