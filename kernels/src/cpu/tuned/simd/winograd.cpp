#include "cpu/tuned/simd/winograd_matrices.h"

// A last, partial vector of channels is moved back to overlap the one before it, and those are computed
// twice.

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// Where a tile lies in its map.
struct Corner {
  int64_t h, w;
  /// Of its first pixel, were that inside the map.
  int64_t offset;
};

template <class Visit>
PLUMB_INLINE void for_each_tile(const TileGrid& grid, int size, int64_t first, int64_t tiles,
                                const Visit& visit) {
  int64_t x = first % grid.tiles.w;
  int64_t y = first / grid.tiles.w % grid.tiles.h;
  int64_t image = first / grid.tiles.w / grid.tiles.h;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const int64_t h = y * size - grid.padding.h;
    const int64_t w = x * size - grid.padding.w;
    visit(tile, Corner{h, w, ((image * grid.map.h + h) * grid.map.w + w) * grid.channels});
    if (++x < grid.tiles.w) continue;
    x = 0;
    if (++y < grid.tiles.h) continue;
    y = 0;
    ++image;
  }
}

template <auto transform, int size, int from>
[[gnu::flatten]] void transform_tiles(const float* maps, const TileGrid& grid, int64_t first, int64_t tiles,
                                      const float* zeros, const Spectrum& to) {
  constexpr int side = size + 2;
  const int64_t channels = grid.channels;
  const int64_t position = to.position;
  for_each_tile(grid, size, first, tiles, [&](int64_t tile, const Corner& corner) {
    const float* pixels[from][from];
    for (int r = 0; r < from; ++r) {
      const bool line_inside = corner.h + r >= 0 && corner.h + r < grid.map.h;
      for (int c = 0; c < from; ++c) {
        const bool inside = line_inside && corner.w + c >= 0 && corner.w + c < grid.map.w;
        pixels[r][c] = inside ? maps + corner.offset + (r * grid.map.w + c) * channels : zeros;
      }
    }
    for (int64_t next = 0; next < channels; next += lanes) {
      const Full at{smaller(next, channels - lanes)};
      float* out =
          to.data + tile * to.tile + (to.panel != 0 ? next / panel * to.panel + next % panel : at.index);
      transform_square<transform, from, side>([&](int r, int c) { return at.load(pixels[r][c]); },
                                              [&](int, int, Vector value) {
                                                Full{}.store(out, value);
                                                out = advance(out, position);
                                              });
    }
  });
}

template <class Tile>
[[gnu::flatten]] void transform_filters(const float* taps, int64_t count, float* to, int64_t position) {
  for (Full at; at.index < count; at.index += lanes) {
    float* out = to;
    transform_square<Tile::filter, 3, Tile::size + 2>(
        [&](int r, int c) { return at.load(taps + (r * 3 + c) * count); },
        [&](int, int, Vector value) {
          at.store(out, value);
          out = advance(out, position);
        });
  }
}

/// Reads the positions of one vector in the order that transform_square() asks for them: down the columns.
template <int side>
struct ColumnReader {
  PLUMB_INLINE const float* next(int row) {
    if (row == 0) {
      place = top;
      top = advance(top, position);
    } else {
      place = advance(place, side * position);
    }
    return place;
  }

  const float* top;
  int64_t position;
  const float* place = nullptr;
};

template <class Tile>
[[gnu::flatten]] void restore_output(const Spectrum& from, const TileGrid& grid, int64_t first, int64_t tiles,
                                     int64_t begin, int64_t end, float* maps, const Finish& given) {
  constexpr int size = Tile::size;
  const Finish finish = given;
  const int64_t channels = grid.channels;
  const int64_t line = grid.map.w * channels;
  for_each_tile(grid, size, first, tiles, [&](int64_t tile, const Corner& corner) {
    const int64_t rows = grid.map.h - corner.h;
    const int64_t columns = grid.map.w - corner.w;
    for (int64_t next = begin; next < end; next += lanes) {
      const Full at{smaller(next, end - lanes)};
      ColumnReader<size + 2> reader{from.data + tile * from.tile + (at.index - begin), from.position};
      transform_square<Tile::output, size + 2, size>(
          [&](int r, int) { return Full{}.load(reader.next(r)); },
          [&](int r, int c, Vector value) {
            if (r >= rows || c >= columns) return;
            const int64_t pixel = corner.offset + r * line + c * channels;
            at.store(maps + pixel, finished(value, finish, at, pixel));
          });
    }
  });
}

template <class Tile>
[[gnu::flatten]] void restore_filter_gradient(const Spectrum& from, int64_t parts, int64_t part,
                                              int64_t filters, int64_t begin, int64_t end, int64_t channels,
                                              float* dweight) {
  for (int64_t filter = 0; filter < filters; ++filter, dweight += 9 * channels) {
    for (int64_t next = begin; next < end; next += lanes) {
      const Full at{smaller(next, channels - lanes)};
      for (int64_t index = 0; index < parts; ++index) {
        ColumnReader<Tile::size + 2> reader{from.data + index * part + filter * from.tile + (next - begin),
                                            from.position};
        transform_square<Tile::filter_gradient, Tile::size + 2, 3>(
            [&](int r, int) { return Full{}.load(reader.next(r)); },
            [&](int r, int c, Vector value) {
              float* tap = dweight + (r * 3 + c) * channels;
              at.store(tap, index == 0 ? value : value + at.load(tap));
            });
      }
    }
  }
}

template <class Tile>
constexpr Winograd winograd{transform_tiles<Tile::input, Tile::size, Tile::size + 2>,
                            transform_tiles<Tile::output_gradient, Tile::size, Tile::size>,
                            transform_filters<Tile>, restore_output<Tile>, restore_filter_gradient<Tile>};

}  // namespace

void add_winograd(Routines& routines) {
  routines.winograd2 = winograd<SmallTile>;
  routines.winograd4 = winograd<LargeTile>;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
