#pragma once

#include <string>

#include "cpu/tuned/convolution.h"
#include "cpu/tuned/lookahead.h"

// What Winograd's kernels share.

namespace plumb::cpu::tuned {

/// What a block's operands may take of a small second cache.
constexpr int64_t cache_floats = 80 << 10;
/// Channels of a result that are made at a time: whole panels, at every vector width.
constexpr int64_t block_width = 64;

/// Workspace for transformed tiles, `rows` by `columns` at each position.
class SpectrumBuffer {
 public:
  enum Layout : uint8_t { by_rows, in_panels };

  SpectrumBuffer(const Context& context, Workspace& workspace, int64_t positions, int64_t rows,
                 int64_t columns, Layout layout, int64_t copies)
      : panel_width_(context.simd.panel),
        row_(layout == in_panels ? panel_width_
             : columns <= 16     ? 16
                                 : odd_lines(columns)),
        panel_(layout == in_panels ? odd_lines(rows * row_) : 0),
        position_(odd_lines(layout == in_panels ? ceil_div(columns, panel_width_) * panel_ : rows * row_)),
        scratch_(workspace.add(positions * position_, copies)) {}

  /// From `row` and `column` on. In panels, the column must start one.
  simd::Spectrum at(const Operands& operands, int64_t copy, int64_t row = 0, int64_t column = 0) const {
    return {
        scratch_.at(operands, copy) + row * row_ + (panel_ != 0 ? column / panel_width_ * panel_ : column),
        position_, row_, panel_};
  }
  int64_t copy_stride() const { return static_cast<int64_t>(scratch_.stride / sizeof(float)); }

 private:
  int64_t panel_width_, row_, panel_, position_;
  Scratch<float> scratch_;
};

/// Channels cut into blocks of `width`. The last takes in what would be less than a vector after it.
struct ChannelBlocks {
  int64_t channels, width, lanes;

  int64_t count() const { return ceil_div(channels - lanes + 1, width); }
  int64_t widest() const { return std::max((*this)[0].size(), (*this)[count() - 1].size()); }
  Range operator[](int64_t index) const {
    return {index * width, index + 1 == count() ? channels : (index + 1) * width};
  }
};

struct Tiling {
  Tiling(const simd::Winograd& form, Size2 map, int64_t batch)
      : routines(form),
        positions(positions_of(form)),
        taps(form.taps * form.taps),
        grid(tiles_over(map, form)),
        tiles(batch * grid.area()) {}

  /// About where in a batch of maps these tiles lie: in proportion, but a line of tiles further on, since a
  /// tile reaches down that far.
  Range values_under(Range some, const simd::TileGrid& maps) const {
    const int64_t image = maps.map.area() * maps.channels;
    const int64_t lead = some.size() % grid.w == 0 ? 0 : grid.w;
    const auto offset = [&](int64_t tile) {
      tile = std::min(tile + lead, tiles);
      return tile / grid.area() * image + tile % grid.area() * (image / grid.area());
    };
    return {offset(some.begin), offset(some.end)};
  }

  /// The zeros that stand in for a tile's line of this many channels.
  int64_t line_values(int64_t channels) const { return (routines.size + routines.taps - 1) * channels; }

  simd::Winograd routines;
  int64_t positions, taps;
  Size2 grid;
  int64_t tiles;
};

inline std::string name_of(WinogradChoice choice) {
  return "winograd " + Size2(choice.form.size).text() +
         (choice.overlapping             ? " overlapping"
          : choice.kept == Kept::filters ? " by tiles"
                                         : " by filters");
}

}  // namespace plumb::cpu::tuned
