#include "cpu/tuned/simd/vector.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

template <int rows, int vectors>
struct Tile {
  /// The micro-kernel: everything stays in registers.
  PLUMB_INLINE Tile(const Product& p, const float* a, const float* b) {
    const int64_t a_row = p.a_row;
    const int64_t a_step = p.a_step;
    const int64_t b_step = p.b_step;
    for (int64_t left = p.k; left > 0; --left, a += a_step, b += b_step) {
      Vector columns[vectors];
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) columns[v] = Full{v * lanes}.load(b);
#pragma GCC unroll 6
      for (int r = 0; r < rows; ++r) {
        const Vector factor = Full::splat(a[r * a_row]);
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v) sums[r][v] += factor * columns[v];
      }
    }
  }

  /// Calls visit(sum, row, at) for each vector.
  template <class Visit>
  PLUMB_INLINE void each(const Visit& visit) {
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) visit(sums[r][v], r, Full{v * lanes});
    }
  }

  Vector sums[rows][vectors]{};
};

/// Columns that do not fill their last vector leave through memory.
[[gnu::noinline]] void store_ragged(const Product& p, const float* spilled, int rows, int64_t i, int64_t j) {
  for (int r = 0; r < rows; ++r) {
    const int64_t row = (i + r) * p.c_row;
    for_lanes(p.n - j, [&](auto at) {
      auto value = at.load(spilled + r * panel);
      at.index += j;
      if (p.accumulate) value += at.load(p.c + row);
      at.store(p.c + row, finished(value, p.finish, at, row));
    });
  }
}

template <int rows, int vectors>
PLUMB_INLINE void multiply_tile(const Product& p, const float* a, const float* b, int64_t i, int64_t j) {
  Tile<rows, vectors> tile(p, a, b);
  if (j + vectors * lanes > p.n) {
    float spilled[rows * panel];
    tile.each([&](Vector& sum, int r, Full at) { at.store(spilled + r * panel, sum); });
    store_ragged(p, spilled, rows, i, j);
    return;
  }
  const int64_t c_row = p.c_row;
  const int64_t corner = i * c_row + j;
  const auto add = [&](const float* from, int64_t row) {
    tile.each([&](Vector& sum, int r, Full at) { sum += at.load(from + r * row); });
  };
  const Finish& finish = p.finish;
  float* c = p.c + corner;
  if (p.accumulate) add(c, c_row);
  if (finish.bias != nullptr) add(finish.bias + j, 0);
  if (finish.addend != nullptr) add(finish.addend + corner, c_row);
  if (finish.relu) tile.each([](Vector& sum, int, Full) { sum = relu(sum); });
  if (finish.gate != nullptr) {
    tile.each([&](Vector& sum, int r, Full at) {
      sum = relu_grad(sum, at.load(finish.gate + corner + r * c_row));
    });
  }
  tile.each([&](Vector& sum, int r, Full at) { at.store(c + r * c_row, sum); });
}

/// A's tile stays in the first cache while B streams past it from the second.
template <int rows>
[[gnu::flatten]] void multiply_rows(const Product& p, const float* a, int64_t i) {
  const float* b = p.b;
  int64_t j = 0;
  for (; j + lanes < p.n; j += panel, b += p.b_panel) multiply_tile<rows, 2>(p, a, b, i, j);
  if (j < p.n) multiply_tile<rows, 1>(p, a, b, i, j);
}

void multiply(const Product& p) {
  const float* a = p.a;
  int64_t i = 0;
  for (; i + tile_rows <= p.m; i += tile_rows, a += p.a_tile) multiply_rows<tile_rows>(p, a, i);
  static constexpr void (*fewer_rows[])(const Product&, const float*, int64_t) = {
      multiply_rows<1>, multiply_rows<2>, multiply_rows<3>, multiply_rows<4>, multiply_rows<5>};
  if (i < p.m) fewer_rows[p.m - i - 1](p, a, i);
}

/// Four values from rows[0], four from rows[4], and so on.
template <int width>
PLUMB_INLINE typename At<width>::Floats load_quads(const float* const* rows, int64_t column) {
  if constexpr (width == 4) {
    return At<4>{column}.load(rows[0]);
  } else {
    const auto low = load_quads<width / 2>(rows, column);
    const auto high = load_quads<width / 2>(rows + width / 2, column);
    return [&]<int... lane>(std::integer_sequence<int, lane...>) {
      return __builtin_shufflevector(low, high, lane...);
    }(std::make_integer_sequence<int, width>{});
  }
}

/// Shuffles each group of four lanes alike. Picks 0 to 3 are a's, 4 to 7 are b's.
template <int... picks>
PLUMB_INLINE Vector shuffle_quads(Vector a, Vector b) {
  constexpr int pick[] = {picks...};
  return [&]<int... lane>(std::integer_sequence<int, lane...>) {
    return __builtin_shufflevector(a, b, (lane / 4 * 4 + pick[lane % 4] % 4 + pick[lane % 4] / 4 * lanes)...);
  }(std::make_integer_sequence<int, lanes>{});
}

/// Transposes one vector's worth of rows, repeating the last of `count` if there are fewer.
[[gnu::flatten]] void transpose_strip(const float* from, int64_t from_row, int64_t count, int64_t columns,
                                      float* to, int64_t to_row) {
  const float* rows[lanes];
  for (int r = 0; r < lanes; ++r) rows[r] = from + smaller(r, count - 1) * from_row;
  int64_t column = 0;
  for (; column + 4 <= columns; column += 4, to += 4 * to_row) {
    Vector v[4];
#pragma GCC unroll 4
    for (int r = 0; r < 4; ++r) v[r] = load_quads<lanes>(rows + r, column);
    const Vector low01 = shuffle_quads<0, 4, 1, 5>(v[0], v[1]);
    const Vector low23 = shuffle_quads<0, 4, 1, 5>(v[2], v[3]);
    const Vector high01 = shuffle_quads<2, 6, 3, 7>(v[0], v[1]);
    const Vector high23 = shuffle_quads<2, 6, 3, 7>(v[2], v[3]);
    Full{}.store(to, shuffle_quads<0, 1, 4, 5>(low01, low23));
    Full{to_row}.store(to, shuffle_quads<2, 3, 6, 7>(low01, low23));
    Full{2 * to_row}.store(to, shuffle_quads<0, 1, 4, 5>(high01, high23));
    Full{3 * to_row}.store(to, shuffle_quads<2, 3, 6, 7>(high01, high23));
  }
  for (; column < columns; ++column, to += to_row) {
    for (int r = 0; r < lanes; ++r) to[r] = rows[r][column];
  }
}

void transpose(const float* from, int64_t from_row, int64_t rows, int64_t columns, float* to,
               int64_t to_row) {
  if (rows < lanes) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) to[column * to_row + row] = from[row * from_row + column];
    }
    return;
  }
  for (int64_t next = 0; next < rows; next += lanes) {
    const int64_t row = smaller(next, rows - lanes);
    transpose_strip(from + row * from_row, from_row, lanes, columns, to + row, to_row);
  }
}

/// The processor fetches ahead along a row, but not from one short piece of a row to the next.
PLUMB_INLINE void prefetch_piece(const float* matrix, int64_t row, int64_t rows, int64_t stride,
                                 int64_t count) {
  const int64_t ahead = row + 2 + 512 / larger(count, 32);
  if (ahead >= rows) return;
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(matrix + ahead * stride + i);
}

void pack_columns(const Matrix& given, int64_t k, int64_t n, float* panels, int64_t panel_stride) {
  const Matrix b = given;
  const auto place = [&](int64_t j) { return panels + j / panel * panel_stride + j % panel; };
  if (b.column != 1) {
    for (int64_t j = 0; j < n; j += lanes)
      transpose_strip(b.data + j * b.column, b.column, n - j, k, place(j), panel);
    return;
  }
  const int64_t whole = n / panel * panel;
  for (int64_t p = 0; p < k; ++p) {
    prefetch_piece(b.data, p, k, b.row, n);
    const float* row = b.data + p * b.row;
    float* to = panels + p * panel;
    for (int64_t j = 0; j < whole; j += panel, to += panel_stride) {
      Full{}.store(to, Full{j}.load(row));
      Full{lanes}.store(to, Full{j + lanes}.load(row));
    }
    if (whole == n) continue;
    Full{}.store(to, Vector{});
    Full{lanes}.store(to, Vector{});
    for_lanes(n - whole, [&](auto at) { at.store(to, at.load(row + whole)); });
  }
}

void pack_rows(const Matrix& given, int64_t m, int64_t k, float* tiles) {
  const Matrix a = given;
  for (int64_t p = 0; p < k; ++p) {
    prefetch_piece(a.data, p, k, a.column, m);
    const float* column = a.data + p * a.column;
    float* to = tiles + p * tile_rows;
    int64_t i = 0;
    for (; i + tile_rows <= m; i += tile_rows, to += k * tile_rows) {
      __builtin_memcpy(to, column + i, tile_rows * sizeof(float));
    }
    for_lanes(m - i, [&](auto at) { at.store(to, at.load(column + i)); });
  }
}

}  // namespace

void add_gemm(Routines& routines) {
  routines.multiply = multiply;
  routines.pack_columns = pack_columns;
  routines.pack_rows = pack_rows;
  routines.transpose = transpose;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
