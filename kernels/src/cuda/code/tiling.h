#pragma once

#include <cstdint>

// The two ways in which a matrix is shared among threads that sum along it.

namespace plumb::cuda {

constexpr int tile_threads = 512;

/// For sums down the columns. A block takes a strip of columns and a part of the rows.
struct ColumnTiling {
  enum Pass : uint8_t {
    /// Nothing is summed.
    none,
    /// There is one part, so a block finds its strip's totals by itself.
    whole,
    /// Each block writes the sums of its part, and stops.
    first,
    /// Each block adds up what the first pass wrote for its strip.
    second,
  };

  int64_t rows, columns;
  /// The threads side by side in a strip: a power of two. A strip has no more columns than a block has
  /// threads.
  unsigned lanes;
  unsigned strips, parts;
  Pass pass;
  /// [parts, sums, columns]
  float* partials;
};

/// For sums along the rows.
struct RowTiling {
  /// Unless a whole block is too few threads for that.
  static constexpr int packs_per_thread = 4;

  int64_t rows, columns;
  /// The threads that share a row: a power of two, up to a whole block.
  unsigned lanes;
};

}  // namespace plumb::cuda
