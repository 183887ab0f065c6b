#pragma once

#include <string>

#include "cpu/tuned/convolution.h"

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
  Tiling(WinogradChoice choice, Size2 map, int64_t batch, const Context& context)
      : routines(choice.size == 4 ? context.simd.winograd4 : context.simd.winograd2),
        positions((choice.size + 2) * (choice.size + 2)),
        grid(ceil_div(map.h, choice.size), ceil_div(map.w, choice.size)),
        tiles(batch * grid.area()) {}

  simd::Winograd routines;
  int64_t positions;
  Size2 grid;
  int64_t tiles;
};

inline std::string name_of(WinogradChoice choice) {
  return std::string(choice.size == 4 ? "winograd 4x4" : "winograd 2x2") +
         (choice.kept == Kept::filters ? " by tiles" : " by filters");
}

}  // namespace plumb::cpu::tuned
