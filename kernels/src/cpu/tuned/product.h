#pragma once

#include "cpu/tuned/context.h"

// Matrices as the operands of a simd::Product.

namespace plumb::cpu::tuned {

/// The part of a matrix from row `i` and column `j` on.
template <class T>
simd::MatrixOf<T> submatrix(const simd::MatrixOf<T>& matrix, int64_t i, int64_t j) {
  return {
      .data = matrix.data + i * matrix.row + j * matrix.column, .row = matrix.row, .column = matrix.column};
}

template <class T>
simd::MatrixOf<T> transpose_of(const simd::MatrixOf<T>& matrix) {
  return {.data = matrix.data, .row = matrix.column, .column = matrix.row};
}

/// A, read where it lies.
inline simd::Tiles tiles_of(const simd::Matrix& a) {
  return {.data = a.data, .tile = simd::tile_rows * a.row, .row = a.row, .step = a.column};
}

/// B, which is stored by rows, read where it lies.
inline simd::Panels panels_of(const simd::Routines& simd, const simd::Matrix& b) {
  return {.data = b.data, .panel = simd.panel, .step = b.row};
}

/// A [m, k], which is stored by columns, copied to `buffer` in the order in which a product reads it.
inline simd::Tiles pack_tiles(const simd::Routines& simd, const simd::Matrix& a, int64_t m, int64_t k,
                              float* buffer) {
  simd.pack_rows(a, m, k, buffer);
  return {.data = buffer, .tile = k * simd::tile_rows, .row = 1, .step = simd::tile_rows};
}

/// Likewise B [k, n], stored either way.
inline simd::Panels pack_panels(const simd::Routines& simd, const simd::Matrix& b, int64_t k, int64_t n,
                                float* buffer) {
  simd.pack_columns(b, k, n, buffer, k * simd.panel);
  return {.data = buffer, .panel = k * simd.panel, .step = simd.panel};
}

}  // namespace plumb::cpu::tuned
