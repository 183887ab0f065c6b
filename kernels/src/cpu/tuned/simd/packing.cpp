#include "cpu/tuned/simd/vector.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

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
  // Some steps of k at a time, so that each tile is written in whole cache lines.
  constexpr int64_t together = 8;
  for (int64_t first = 0; first < k; first += together) {
    const int64_t steps = smaller(together, k - first);
    for (int64_t p = first; p < first + steps; ++p) prefetch_piece(a.data, p + together, k, a.column, m);
    for (int64_t i = 0; i < m; i += tile_rows) {
      const float* from = a.data + first * a.column + i;
      float* const to = tiles + i * k + first * tile_rows;
      if (i + tile_rows <= m && steps == together) {
#pragma GCC unroll 8
        for (int p = 0; p < together; ++p)
          __builtin_memcpy(to + p * tile_rows, from + p * a.column, tile_rows * sizeof(float));
        continue;
      }
      for (int64_t p = 0; p < steps; ++p)
        for_lanes(smaller(tile_rows, m - i),
                  [&](auto at) { at.store(to + p * tile_rows, at.load(from + p * a.column)); });
    }
  }
}

template <class From, class To>
[[gnu::flatten]] void move_rows(const RowsOf<From>& given_from, const RowsOf<To>& given_to, int64_t rows,
                                int64_t columns, bool add) {
  const RowsOf<From> from = given_from;
  const RowsOf<To> to = given_to;
  const auto row_of = [](const auto& matrix, int64_t row) {
    return matrix.data + matrix.stride * (matrix.places != nullptr ? matrix.places[row] : row);
  };
  for (int64_t row = 0; row < rows; ++row) {
    // The rows lie too far apart for the processor to fetch ahead by itself, until it is well into one.
    const int64_t later = smaller(row + 8, rows - 1);
    const int64_t start = smaller(columns, 128);
    for (int64_t i = 0; i < start; i += 64 / sizeof(From)) prefetch(row_of(from, later), i);
    for (int64_t i = 0; i < start; i += 64 / sizeof(To)) prefetch<Intent::write>(row_of(to, later), i);
    const From* source = row_of(from, row);
    To* const target = row_of(to, row);
    if (add) {
      for_lanes(columns, [&](auto at) { at.store(target, at.load(target) + at.load(source)); });
    } else if (columns < lanes) {
      for_lanes(columns, [&](auto at) { at.store(target, at.load(source)); });
    } else {
      for (Full at; at.index + lanes < columns; at.index = advance(at.index, lanes))
        at.store(target, at.load(source));
      Full{columns - lanes}.store(target, Full{columns - lanes}.load(source));
    }
  }
}

template <class T>
void store_rows(const Rows& from, const RowsOf<T>& to, int64_t rows, int64_t columns) {
  move_rows(from, to, rows, columns, /*add=*/false);
}

}  // namespace

void add_packing(Routines& routines) {
  routines.pack_columns = pack_columns;
  routines.pack_rows = pack_rows;
  routines.transpose = transpose;
  routines.load_rows = move_rows;
  routines.bfloats.load_rows = move_rows;
  routines.store_rows = store_rows;
  routines.bfloats.store_rows = store_rows;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
