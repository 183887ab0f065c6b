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

/// A writer for transform_square() that stores its values `step` apart.
template <int side>
PLUMB_INLINE auto position_writer(float*& out, int64_t step) {
  return [&out, step](int, Line<side> line) {
    line.each([&](int, Vector value) {
      Full{}.store(out, value);
      out = advance(out, step);
    });
  };
}

/// A reader for transform_square() of what position_writer() wrote.
template <int side>
PLUMB_INLINE auto position_reader(const float*& top, int64_t step) {
  return [&top, step](int) {
    const float* place = top;
    top = advance(top, step);
    return Line<side>{}.each([&](int, Vector& value) {
      value = Full{}.load(place);
      place = advance(place, side * step);
    });
  };
}

template <class T, class Tile, auto transform, int from>
[[gnu::flatten]] void transform_tiles(const T* maps, const TileGrid& given, int64_t first, int64_t tiles,
                                      const void* zeros, const Spectrum& given_to) {
  const TileGrid grid = given;
  const Spectrum to = given_to;
  const int64_t channels = grid.channels;
  for_each_tile(grid, Tile::size, first, tiles, [&](int64_t tile, const Corner& corner) {
    // Each from the tile's first column that is inside the map.
    const T* lines[from];
    const int64_t skipped = larger(0, -corner.w);
    const auto inside = static_cast<uint64_t>(larger(0, grid.map.w - corner.w - skipped));
#pragma GCC unroll 6
    for (int r = 0; r < from; ++r) {
      const bool line_inside = corner.h + r >= 0 && corner.h + r < grid.map.h;
      lines[r] = line_inside ? maps + corner.offset + (r * grid.map.w + skipped) * channels
                             : static_cast<const T*>(zeros);
    }
    for (int64_t next = 0; next < channels; next += lanes) {
      Full at{smaller(next, channels - lanes)};
      float* out =
          to.data + tile * to.tile + (to.panel != 0 ? next / panel * to.panel + next % panel : at.index);
      const auto read = [&](int c) {
        Line<from> column{};
        if (static_cast<uint64_t>(c - skipped) >= inside) return column;
        column.each([&](int r, Vector& value) { value = at.load(lines[r]); });
        at.index = advance(at.index, channels);
        return column;
      };
      transform_square<transform, from, Tile::side>(read, position_writer<Tile::side>(out, to.position));
    }
  });
}

template <class Tile>
[[gnu::flatten]] void transform_filters(const float* taps, int64_t count, float* to, int64_t position) {
  for (int64_t index = 0; index < count; index += lanes) {
    const float* top = taps + index;
    float* out = to + index;
    transform_square<Tile::filter, Tile::taps, Tile::side>(position_reader<Tile::taps>(top, count),
                                                           position_writer<Tile::side>(out, position));
  }
}

/// with_epilogue() and a store for a line of pixels, with each choice made once.
template <int size, class T>
PLUMB_INLINE void store_line(Line<size> line, const EpilogueOf<T>& epilogue, Full at, int64_t pixel,
                             int64_t step, T* maps) {
  const auto load = [&](const T* array, int c) { return at.load(array + pixel + c * step); };
  if (epilogue.bias != nullptr) line.each([&](int, Vector& value) { value += at.load(epilogue.bias); });
  if (epilogue.addend != nullptr) line.each([&](int c, Vector& value) { value += load(epilogue.addend, c); });
  if (epilogue.relu) line.each([](int, Vector& value) { value = relu(value); });
  if (epilogue.relu_output != nullptr)
    line.each([&](int c, Vector& value) { value = relu_grad(value, load(epilogue.relu_output, c)); });
  line.each([&](int c, Vector value) { at.store(maps + pixel + c * step, value); });
}

template <class T, class Tile>
[[gnu::flatten]] void restore_output(const Spectrum& given_from, const TileGrid& given_grid, int64_t first,
                                     int64_t tiles, int64_t begin, int64_t end, T* maps,
                                     const EpilogueOf<T>& given) {
  constexpr int size = Tile::size;
  const Spectrum from = given_from;
  const TileGrid grid = given_grid;
  const EpilogueOf<T> epilogue = given;
  const int64_t channels = grid.channels;
  for_each_tile(grid, size, first, tiles, [&](int64_t tile, const Corner& corner) {
    const int64_t rows = grid.map.h - corner.h;
    const int64_t columns = grid.map.w - corner.w;
    for (int64_t next = begin; next < end; next += lanes) {
      const Full at{smaller(next, end - lanes)};
      const float* top = from.data + tile * from.tile + (at.index - begin);
      int64_t pixel = corner.offset;
      const auto write = [&](int r, Line<size> line) {
        if (r >= rows) return;
        if (columns >= size) {
          store_line(line, epilogue, at, pixel, channels, maps);
        } else {
          line.each([&](int c, Vector value) {
            if (c < columns) store_line(Line<1>{value}, epilogue, at, pixel + c * channels, 0, maps);
          });
        }
        pixel = advance(pixel, grid.map.w * channels);
      };
      transform_square<Tile::output, Tile::side, size>(position_reader<Tile::side>(top, from.position),
                                                       write);
    }
  });
}

template <class Tile>
[[gnu::flatten]] void add_input_gradient(const Spectrum& given_from, const TileGrid& given_grid,
                                         int64_t first, int64_t tiles, int64_t begin, int64_t end,
                                         float* maps) {
  constexpr int side = Tile::side;
  const Spectrum from = given_from;
  const TileGrid grid = given_grid;
  for_each_tile(grid, Tile::size, first, tiles, [&](int64_t tile, const Corner& corner) {
    for (int64_t next = begin; next < end; next += lanes) {
      const Full at{smaller(next, end - lanes)};
      const auto is_new = Full::lane_numbers() >= static_cast<uint32_t>(next - at.index);
      const float* top = from.data + tile * from.tile + (at.index - begin);
      const auto write = [&](int r, Line<side> line) {
        if (corner.h + r < 0 || corner.h + r >= grid.map.h) return;
        int64_t pixel = corner.offset + r * grid.map.w * grid.channels;
        line.each([&](int c, Vector value) {
          if (static_cast<uint64_t>(corner.w + c) < static_cast<uint64_t>(grid.map.w))
            at.add_to(maps + pixel, is_new ? value : Vector{});
          pixel = advance(pixel, grid.channels);
        });
      };
      transform_square<Tile::input_gradient, side, side>(position_reader<side>(top, from.position), write);
    }
  });
}

template <class Tile>
[[gnu::flatten]] void restore_filter_gradient(const Spectrum& from, int64_t parts, int64_t part,
                                              int64_t filters, int64_t begin, int64_t end, int64_t channels,
                                              float* dweight) {
  constexpr int taps = Tile::taps;
  for (int64_t filter = 0; filter < filters; ++filter, dweight += taps * taps * channels) {
    for (int64_t next = begin; next < end; next += lanes) {
      const Full at{smaller(next, channels - lanes)};
      for (int64_t index = 0; index < parts; ++index) {
        const float* top = from.data + index * part + filter * from.tile + (next - begin);
        const auto write = [&](int r, Line<taps> line) {
          line.each([&](int c, Vector value) {
            float* tap = dweight + (r * taps + c) * channels;
            at.store(tap, index == 0 ? value : value + at.load(tap));
          });
        };
        transform_square<Tile::filter_gradient, Tile::side, taps>(
            position_reader<Tile::side>(top, from.position), write);
      }
    }
  }
}

template <class T, class Tile>
constexpr MapTransforms<T> map_transforms{transform_tiles<T, Tile, Tile::input, Tile::side>,
                                          transform_tiles<T, Tile, Tile::output_gradient, Tile::size>,
                                          restore_output<T, Tile>};

template <class Tile>
constexpr Winograd winograd{Tile::size,
                            Tile::taps,
                            map_transforms<float, Tile>,
                            map_transforms<BFloat16, Tile>,
                            transform_filters<Tile>,
                            add_input_gradient<Tile>,
                            restore_filter_gradient<Tile>};

}  // namespace

void add_winograd(Routines& routines) {
  routines.winograds = {winograd<LargeTile>, winograd<SmallTile>, winograd<WideFilterTile>};
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
