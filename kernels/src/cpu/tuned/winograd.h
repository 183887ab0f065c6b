#pragma once

#include <string>

#include "cpu/tuned/convolution.h"
#include "cpu/tuned/lookahead.h"
#include "cpu/tuned/product.h"

// What Winograd's kernels share.
//
// The method cuts each map into small tiles and transforms them, and the filters, into spectra of 16 or 36
// positions. There a convolution is one matrix product for each position, and a last transform restores the
// result. The transforms are in simd/winograd.cpp.

namespace plumb::cpu::tuned {

/// What a block's operands may take of a small second cache.
constexpr int64_t cache_floats = 80 << 10;
/// Channels of a result that are made at a time: whole panels, at every vector width.
constexpr int64_t block_width = 64;

/// Workspace for transformed tiles or filters: a matrix at each position.
class SpectrumBuffer {
 public:
  /// A product's A and C are stored by rows, and its B in panels.
  enum Layout : uint8_t { by_rows, in_panels };
  struct Size {
    int64_t positions, rows, columns;
    /// A copy for each part of a sum, or else for each thread.
    int64_t parts = 1, threads = 0;
  };

  SpectrumBuffer(const Context& context, Workspace& workspace, Layout layout, Size size)
      : panel_width_(context.simd.panel),
        row_(layout == in_panels ? panel_width_ : odd_lines(size.columns)),
        panel_(layout == in_panels ? odd_lines(size.rows * row_) : 0),
        position_(odd_lines(layout == in_panels ? ceil_div(size.columns, panel_width_) * panel_
                                                : size.rows * row_)),
        scratch_(size.threads > 0 ? workspace.add_per_thread(size.positions * position_, size.threads)
                                  : workspace.add(size.positions * position_, size.parts)) {}

  /// From `row` and `column` on. In panels, the column must start one.
  simd::Spectrum at(const Operands& operands, int64_t copy, int64_t row = 0, int64_t column = 0) const {
    const int64_t offset = row * row_ + (panel_ != 0 ? column / panel_width_ * panel_ : column);
    return {
        .data = scratch_.at(operands, copy) + offset, .position = position_, .tile = row_, .panel = panel_};
  }
  int64_t part_stride(const Operands& operands) const {
    return scratch_.at(operands, 1) - scratch_.at(operands);
  }

 private:
  int64_t panel_width_, row_, panel_, position_;
  Scratch<float> scratch_;
};

/// One position's matrix, of a spectrum that is stored by rows.
inline simd::Matrix matrix_at(const simd::Spectrum& spectrum, int64_t position) {
  return {.data = spectrum.data + position * spectrum.position, .row = spectrum.tile, .column = 1};
}

/// The same from `row` on, of one that is stored in panels.
inline simd::Panels panels_at(const simd::Spectrum& spectrum, int64_t position, int64_t row = 0) {
  return {.data = spectrum.data + position * spectrum.position + row * spectrum.tile,
          .panel = spectrum.panel,
          .step = spectrum.tile};
}

/// Channels cut into blocks of `width`. The last takes in what would be less than a vector after it.
struct ChannelBlocks {
  int64_t channels, width, lanes;

  int64_t count() const { return ceil_div(channels - lanes + 1, width); }
  int64_t widest() const { return std::max((*this)[0].size(), (*this)[count() - 1].size()); }
  Range operator[](int64_t index) const {
    return {index * width, index + 1 == count() ? channels : (index + 1) * width};
  }
};

/// The tiles of one form that cover a batch of maps.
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

  /// Maps of this size under the tiles.
  simd::TileGrid over(Size2 map, int64_t channels, Size2 padding = 0) const {
    return {.map = map, .tiles = grid, .padding = padding, .channels = channels};
  }

  /// Where the next position's matrix starts, for a product to fetch. Null after the last.
  const float* after(const simd::Spectrum& spectrum, int64_t position) const {
    return position + 1 < positions ? spectrum.data + (position + 1) * spectrum.position : nullptr;
  }

  /// The zeros that stand in for a tile's line of this many channels.
  int64_t line_values(int64_t channels) const { return (routines.size + routines.taps - 1) * channels; }

  template <class T>
  const simd::MapTransforms<T>& transforms() const {
    if constexpr (std::is_same_v<T, float>) {
      return routines.floats;
    } else {
      return routines.bfloats;
    }
  }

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

/// `Method` is a class that lays out its workspace as it is built from `arguments`, and runs when called.
template <class Method, class... Arguments>
Kernel winograd_kernel(WinogradChoice choice, const Arguments&... arguments) {
  Workspace workspace;
  Method method(arguments..., workspace);
  return workspace.kernel(name_of(choice), std::move(method));
}

}  // namespace plumb::cpu::tuned
