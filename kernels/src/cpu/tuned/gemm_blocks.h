#pragma once

#include "cpu/tuned/context.h"

// How Gemm and PackedMatrix cut C [m, n] = A [m, k] B [k, n] to fit the caches.
//
//   Registers     A tile of C: `tile_rows` rows by one panel of columns. That loop is
//   simd::Routines::multiply. First cache   The tile's rows of A, `depth` long. Second cache  A block of B,
//   `depth` rows by `width` columns, packed into panels. All of A's rows pass it.
//
// The blocks along k are added up in C, in order, and the last one applies the epilogue. So a change of depth
// changes the last bits of a result, and a change of width does not.

namespace plumb::cpu::tuned {

/// A tile of A this deep takes a quarter of the first cache, and a block of B half of a small second one.
constexpr int64_t most_depth = 384;
constexpr int64_t block_floats = 56 << 10;
/// Up to this many rows of A, B is read so few times that how it reaches the cache matters.
constexpr int64_t few_rows = 128;

struct BlockOfB {
  int64_t depth, width;
};

/// Even blocks of B [k, n], no deeper than `depth_limit`, and then as many panels wide as fit.
inline BlockOfB choose_block_of_b(int64_t k, int64_t n, int64_t panel, int64_t depth_limit = most_depth) {
  const int64_t depth = even_block(k, depth_limit);
  return {.depth = depth, .width = even_block(n, block_floats / depth / panel * panel, panel)};
}

}  // namespace plumb::cpu::tuned
