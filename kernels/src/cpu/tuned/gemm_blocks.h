#pragma once

#include "cpu/tuned/gemm.h"
#include "cpu/tuned/product.h"

// How Gemm and PackedMatrix cut C [m, n] = A [m, k] B [k, n] to fit the caches.
//
//   Registers: a tile of C, `tile_rows` rows by one or two panels of columns. That loop is in simd/tiles.h.
//
//   First cache: the tile's rows of A, `depth` long.
//
//   Second cache: a block of B, `depth` rows by `width` columns, packed into panels. All of A's rows pass it.
//
// The blocks along k are added up in C, in order, and the last one applies the epilogue. So a change of depth
// changes the last bits of a result, and a change of width does not.

namespace plumb::cpu::tuned {

/// A tile of A this deep takes a quarter of the first cache, and a block of B half of a small second one.
constexpr int64_t most_depth = 384;
constexpr int64_t block_floats = 56 << 10;
/// Up to this many rows of A, B is read so few times that how it reaches the cache matters.
constexpr int64_t few_rows = 128;

/// The panel of the widest instruction set.
constexpr int64_t most_panel = 32;
/// The rows of A that are packed at a time.
constexpr int64_t packed_rows = 16 * simd::tile_rows;

/// A thread's room for those rows, and for a block of B.
constexpr int64_t gemm_tile_floats = packed_rows * most_depth;
constexpr int64_t gemm_panel_floats = block_floats + most_panel * most_depth;

struct BlockOfB {
  int64_t depth, width;
};

/// Even blocks of B [k, n], no deeper than `depth_limit`, and then as many panels wide as fit.
inline BlockOfB choose_block_of_b(int64_t k, int64_t n, int64_t panel, int64_t depth_limit = most_depth) {
  const int64_t depth = even_block(k, depth_limit);
  return {.depth = depth, .width = even_block(n, block_floats / depth / panel * panel, panel)};
}

/// The call that makes only these rows and columns of C.
template <class T, class Result>
GemmCallOf<T, Result> restricted(const GemmCallOf<T, Result>& call, Range rows, Range columns) {
  const int64_t corner = rows.begin * call.c_row + columns.begin;
  return {.m = rows.size(),
          .n = columns.size(),
          .k = call.k,
          .a = submatrix(call.a, rows.begin, 0),
          .b = submatrix(call.b, 0, columns.begin),
          .c = call.c + corner,
          .c_row = call.c_row,
          .epilogue = shifted(call.epilogue, corner, columns.begin)};
}

/// The first rows and columns of a matrix.
template <class T>
simd::Ahead corner_of(const simd::MatrixOf<T>& matrix, int64_t rows, int64_t columns) {
  constexpr int64_t in_a_float = std::is_same_v<T, float> ? 1 : 2;
  const bool by_rows = matrix.column == 1;
  return {.data = reinterpret_cast<const float*>(matrix.data),
          .count = (by_rows ? columns : rows) / in_a_float,
          .runs = by_rows ? rows : columns,
          .stride = (by_rows ? matrix.row : matrix.column) / in_a_float};
}

/// The parts of m, n and k that one product covers.
struct GemmBlock {
  Range rows, columns, depth;
};

/// What is packed after this block: more rows of A, or else B's next block down, or else
/// its first block further right.
template <class T, class Result>
simd::Ahead packed_after(const GemmCallOf<T, Result>& call, const GemmBlock& block, BlockOfB size) {
  const auto& [rows, columns, depth] = block;
  const auto next_size = [](Range last, int64_t end) { return std::min(last.size(), end - last.end); };
  if (rows.end < call.m)
    return corner_of(submatrix(call.a, rows.end, depth.begin), next_size(rows, call.m), depth.size());
  if (depth.end < call.k)
    return corner_of(submatrix(call.b, depth.end, columns.begin), next_size(depth, call.k), columns.size());
  if (columns.end < call.n)
    return corner_of(submatrix(call.b, 0, columns.end), size.depth, next_size(columns, call.n));
  return {};
}

}  // namespace plumb::cpu::tuned
