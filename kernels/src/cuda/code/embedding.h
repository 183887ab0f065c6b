#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"

namespace plumb::cuda {

/// An id that is out of range gives a row of NaN.
struct LookUpArguments {
  const int64_t* ids;
  Buffer weight, y;
  int64_t vocabulary;
  Divisor features;
  /// Of `y`.
  int64_t count;
};
extern const Packings<LookUpArguments> look_up_rows;

/// The gradient takes two steps, with no sorting and no atomics. The ids are cut into chunks. First, the rows
/// of a chunk that share an id are summed into the partial row of the first of them, their leader. Then each
/// row of the table sums its leaders, chunk by chunk. So no thread has a long sum, even for an id as common
/// as padding.
///
/// An id that is out of range is left out.
struct EmbeddingGradArguments {
  static constexpr int chunk_ids = 128;
  /// The packs of features that a block of the first step takes.
  static constexpr int strip_packs = 8;
  /// The leaders that the second step reads at once.
  static constexpr int word_leaders = sizeof(uint64_t);

  const int64_t* ids;
  Buffer dy, dweight;
  int64_t id_count, vocabulary;
  Divisor features;
  unsigned strips;
  /// [id_count, features]
  float* partials;
  /// [vocabulary, padded_chunks]: one more than the leader's place in its chunk, or 0 if the id is not there.
  /// Zeros before the first step.
  uint8_t* leaders;
  /// A multiple of `word_leaders`.
  int64_t padded_chunks;
};
/// For a block to each strip of each chunk.
extern const Packings<EmbeddingGradArguments> sum_within_chunks;
extern const Packings<EmbeddingGradArguments> sum_across_chunks;

}  // namespace plumb::cuda
