#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"

// These kernels know no element types. They count in units of `unit_bytes`: 1, 2, 4, 8 or 16.

namespace plumb::cuda {

constexpr int largest_unit_bytes = 16;

struct FillArguments {
  void* to;
  /// The value's bytes, repeated.
  uint64_t pattern;
  int64_t count;
  int unit_bytes;
};
extern const Entry<FillArguments> fill_units;

/// to[i] = from[walk.offset(i)]
struct CopyArguments {
  void* to;
  void* from;
  Walk walk;
  int64_t count;
  int unit_bytes;
};
extern const Entry<CopyArguments> copy_units;

/// From [matrices, rows, columns] to [matrices, columns, rows], in units of at most 8 bytes.
struct TransposeArguments {
  static constexpr int tile = 32;

  void* to;
  void* from;
  int64_t rows, columns;
  Divisor row_tiles, column_tiles;
  int unit_bytes;
};
/// For one block a tile.
extern const Entry<TransposeArguments> transpose_tiles;

/// Puts the rows of some matrices side by side.
struct JoinArguments {
  static constexpr int most_parts = 8;
  struct Part {
    void* from;
    /// Its columns among the joined ones.
    int64_t begin, end;
  };

  void* to;
  /// From one row of `to` to the next.
  int64_t stride;
  Part parts[most_parts];
  /// Of all these parts together.
  Divisor columns;
  int64_t count;
  int unit_bytes;
};
extern const Entry<JoinArguments> join_rows;

}  // namespace plumb::cuda
