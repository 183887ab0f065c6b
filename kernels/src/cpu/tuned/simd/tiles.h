#pragma once

#include "cpu/tuned/simd/vector.h"

// The GEMM's loops over tiles of C, for any type of factor. `Terms` has broadcast(place in A), which fills a
// vector, and add(sums, a, b), which adds the products of two.

namespace plumb::cpu::simd::PLUMB_ISA {

/// The panels in the widest tile. AVX-512's 32 registers hold the sums of two.
constexpr int tile_panels = lanes == 16 ? 2 : 1;

/// The micro-kernel takes this many steps of k, on one panel, for each line that it fetches from each stream.
constexpr int round_steps = 4;
constexpr int line_floats = 16;

/// Addresses to prefetch. They are integers, since they may run past their arrays.
struct Stream {
  PLUMB_INLINE Stream(const float* start, int64_t offset, int64_t step_bytes)
      : address(reinterpret_cast<uintptr_t>(start) + offset * sizeof(float)), step(step_bytes) {}

  template <int lines = 1, Intent intent = Intent::read>
  PLUMB_INLINE void fetch() {
    for (int line = 0; line < lines; ++line) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<void*>(address + 64 * line), intent == Intent::write);
    }
    address = advance(address, step);
  }

  uintptr_t address;
  int64_t step;
};

/// Walks through a product's Ahead at the pace of its tiles. Where those are too few, it leaves some out.
struct AheadWalk {
  PLUMB_INLINE explicit AheadWalk(const Product& p) : stream(p.b.data, 0, 0) {
    if (p.ahead.count == 0 || p.ahead.runs == 0) return;
    const int64_t tiles = (p.m + tile_rows - 1) / tile_rows * ((p.n + panel - 1) / panel);
    tiles_left = tiles_per_run = larger(tiles / p.ahead.runs, 1);
    const int64_t rounds = larger(tiles_per_run * (p.k / round_steps), 1);
    stream = {p.ahead.data, 0, smaller(64, p.ahead.count * 4 / rounds + 1)};
  }

  PLUMB_INLINE void after_tile(const Ahead& ahead) {
    if (--tiles_left != 0) return;
    tiles_left = tiles_per_run;
    stream =
        ++run < ahead.runs ? Stream(ahead.data, run * ahead.stride, stream.step) : Stream(ahead.data, 0, 0);
  }

  Stream stream;
  int64_t run = 0, tiles_per_run = 0, tiles_left = 0;
};

/// The micro-kernel: everything stays in registers. A tile of two panels takes k in two legs, each of which
/// does the work, and the fetching, of a tile of one.
template <class Terms, int rows, int vectors>
struct Tile {
  static constexpr int legs = (vectors + 1) / 2;

  PLUMB_INLINE void take_leg(const Product& p, Stream operand, Stream& given_ahead, bool is_last) {
    Stream ahead = given_ahead;
    const int64_t a_row = p.a.row;
    const int64_t a_step = p.a.step;
    const int64_t b_step = p.b.step;
    const int64_t b_panel = p.b.panel;
    const auto step = [&] {
      Vector columns[vectors];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) columns[v] = Full{v % 2 * lanes}.load(b + v / 2 * b_panel);
#pragma GCC unroll 6
      for (int r = 0; r < rows; ++r) {
        const Vector factor = Terms::broadcast(a + r * a_row);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) sums[r][v] = Terms::add(sums[r][v], factor, columns[v]);
      }
      a = advance(a, a_step);
      b = advance(b, b_step);
    };
    int64_t left = p.k;
    for (; left >= round_steps; left = advance(left, -round_steps)) {
      operand.fetch<(panel + line_floats - 1) / line_floats>();
      ahead.fetch();
#pragma GCC unroll 4
      for (int turn = 0; turn < round_steps / legs; ++turn) step();
    }
    for (; is_last && left > 0; --left) step();
    given_ahead.address = ahead.address;
  }

  /// Calls visit(sum, place) for each vector, with its place in a matrix whose rows are `stride` apart.
  template <class Pointer, class Visit>
  PLUMB_INLINE void each(Pointer row, int64_t stride, const Visit& visit) {
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
      row = advance(row, r == 0 ? 0 : stride);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) visit(sums[r][v], row + v * lanes);
    }
  }

  const float *a, *b;
  Vector sums[rows][vectors]{};
};

/// Columns that do not fill their last vector leave through memory.
template <class Terms>
[[gnu::noinline]] void store_ragged(const Product& p, const float* spilled, int rows, int64_t i, int64_t j) {
  for (int r = 0; r < rows; ++r) {
    const int64_t row = (i + r) * p.c_row;
    for_lanes(p.n - j, [&](auto at) {
      auto value = at.load(spilled + r * panel);
      at.index += j;
      if (p.accumulate) value += at.load(p.c + row);
      at.store(p.c + row, with_epilogue(value, p.epilogue, at, row));
    });
  }
}

template <class Terms, int rows, int vectors>
PLUMB_INLINE void store_tile(const Product& p, Tile<Terms, rows, vectors>& tile, int64_t i, int64_t j) {
  const auto store = [](Vector& sum, float* place) { Full{}.store(place, sum); };
  // A tile of two panels is always whole.
  if constexpr (vectors <= 2) {
    if (j + vectors * lanes > p.n) [[unlikely]] {
      float spilled[rows * panel];
      tile.each(&spilled[0], panel, store);
      store_ragged<Terms>(p, spilled, rows, i, j);
      return;
    }
  }
  const int64_t c_row = p.c_row;
  const int64_t corner = advance(i * c_row, j);
  const auto add = [](Vector& sum, const float* place) { sum += Full{}.load(place); };
  const Epilogue& epilogue = p.epilogue;
  if (p.accumulate) tile.each(p.c + corner, c_row, add);
  if (epilogue.bias != nullptr) tile.each(epilogue.bias + j, 0, add);
  if (epilogue.addend != nullptr) tile.each(epilogue.addend + corner, c_row, add);
  if (epilogue.relu) tile.each(p.c, 0, [](Vector& sum, const float*) { sum = relu(sum); });
  if (epilogue.relu_output != nullptr) {
    tile.each(epilogue.relu_output + corner, c_row,
              [](Vector& sum, const float* place) { sum = relu_grad(sum, Full{}.load(place)); });
  }
  tile.each(p.c + corner, c_row, store);
}

/// A line of tiles, down a panel or along a row of C. Its first tiles fetch the next line's operand.
struct Line {
  int64_t i, j;
  const float *a, *b;
  Stream operand;
  int64_t operand_jump, fetching_tiles;
};

/// Does the line's next `count` tiles.
template <class Terms, int rows, int vectors>
[[gnu::flatten]] void sweep(const Product& p, bool down, Line& line, AheadWalk& ahead, int64_t count) {
  constexpr int legs = Tile<Terms, rows, vectors>::legs;
  for (; count > 0; --count) {
    if (p.k >= 8) {
      Stream c(p.c, line.i * p.c_row + line.j, p.c_row * 4);
#pragma GCC unroll 6
      for (int r = 0; r < rows; ++r) c.fetch<(legs * panel + line_floats - 1) / line_floats, Intent::write>();
    }
    Tile<Terms, rows, vectors> tile{line.a, line.b};
#pragma GCC unroll 2
    for (int leg = 1; leg <= legs; ++leg) {
      tile.take_leg(p, line.operand, ahead.stream, leg == legs);
      ahead.after_tile(p.ahead);
      if (leg == legs) store_tile(p, tile, line.i, line.j);
      if (--line.fetching_tiles > 0) {
        line.operand.address += line.operand_jump * sizeof(float);
      } else {
        line.operand.step = 0;
      }
    }
    if (down) {
      line.i += rows;
      line.a += rows == tile_rows ? p.a.tile : rows * p.a.row;
    } else {
      line.j += legs * panel;
      line.b += legs * p.b.panel;
    }
  }
}

using Sweep = void (*)(const Product&, bool, Line&, AheadWalk&, int64_t);
/// By the rows of a tile, less one.
template <class Terms, int vectors>
constexpr Sweep sweeps[tile_rows] = {sweep<Terms, 1, vectors>, sweep<Terms, 2, vectors>,
                                     sweep<Terms, 3, vectors>, sweep<Terms, 4, vectors>,
                                     sweep<Terms, 5, vectors>, sweep<Terms, 6, vectors>};

/// The rows of C as whole tiles and up to two shorter ones.
struct Heights {
  PLUMB_INLINE explicit Heights(const Product& p) : whole(p.m / tile_rows), last{p.m % tile_rows, 0} {
    // Under four rows cannot hide an addition's latency, so they share with a whole tile, unless A is packed.
    if (whole == 0 || last[0] == 0 || last[0] > 3 || p.a.tile != tile_rows * p.a.row) return;
    --whole;
    last[1] = (tile_rows + last[0]) / 2;
    last[0] = tile_rows + last[0] - last[1];
  }

  int64_t whole, last[2];
};

/// The panel stays in the first cache, where two might not, so its tiles are never wider.
template <class Terms>
void multiply_by_panels(const Product& p, const Heights& heights, AheadWalk& ahead) {
  const float* b = p.b.data;
  for (int64_t j = 0; j < p.n; j += panel, b += p.b.panel) {
    const bool is_last = j + panel >= p.n;
    const Stream next(is_last && p.next_b != nullptr ? p.next_b : b, is_last ? 0 : p.b.panel, p.b.step * 4);
    Line line{0, j, p.a.data, b, next, p.k / round_steps * p.b.step, round_steps};
    const Sweep* by_rows = p.n - j > lanes ? sweeps<Terms, 2> : sweeps<Terms, 1>;
    by_rows[tile_rows - 1](p, true, line, ahead, heights.whole);
    for (const int64_t rows : heights.last) {
      if (rows > 0) by_rows[rows - 1](p, true, line, ahead, 1);
    }
  }
}

template <class Terms>
void multiply_by_rows(const Product& p, const Heights& heights, AheadWalk& ahead) {
  const int64_t wide_tiles = tile_panels == 2 ? p.n / (2 * panel) : 0;
  const int64_t vectors = (p.n + lanes - 1) / lanes - 4 * wide_tiles;
  const float* a = p.a.data;
  for (int64_t i = 0, tile = 0; i < p.m; ++tile) {
    const int64_t rows = tile < heights.whole ? tile_rows : heights.last[tile - heights.whole];
    Line line =
        p.a.step == 1
            ? Line{i, 0, a, p.b.data, {a, p.a.tile, round_steps * 4}, p.a.row, tile_rows}
            : Line{i,          0, a, p.b.data, {a, line_floats, p.a.step * 4}, p.k / round_steps * p.a.step,
                   round_steps};
    if constexpr (tile_panels == 2) sweeps<Terms, 4>[rows - 1](p, false, line, ahead, wide_tiles);
    sweeps<Terms, 2>[rows - 1](p, false, line, ahead, vectors / 2);
    if (vectors % 2 == 1) sweeps<Terms, 1>[rows - 1](p, false, line, ahead, 1);
    i += rows;
    a += rows == tile_rows ? p.a.tile : rows * p.a.row;
  }
}

template <class Terms>
void multiply(const Product& p) {
  AheadWalk ahead(p);
  p.by_panels || p.n <= panel ? multiply_by_panels<Terms>(p, Heights(p), ahead)
                              : multiply_by_rows<Terms>(p, Heights(p), ahead);
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
