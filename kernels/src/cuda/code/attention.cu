#include "cuda/code/attention.h"
#include "cuda/code/prelude.cuh"
#include "plumb/core/ops/dropout.h"

// FlashAttention's method in float32 arithmetic, for any sizes and strides. No two blocks write one value, so
// every sum has a fixed order.

namespace plumb::cuda {
namespace {

/// A thread keeps a patch of a square: this many neighbouring rows, and as many columns, `patch_lanes` apart.
constexpr int patch_side = 4;
constexpr int patch_lanes = attention_tile / patch_side;
constexpr int attention_threads = patch_lanes * patch_lanes;

using Patch = float[patch_side][patch_side];
/// In shared memory. The spare column spreads a column's values over the banks.
using Square = float[attention_tile][attention_tile + 1];
struct Squares {
  Square a, b;
};

__device__ inline int patch_row(int i) {
  return static_cast<int>(threadIdx.x) / patch_lanes * patch_side + i;
}
__device__ inline int patch_column(int j) {
  return static_cast<int>(threadIdx.x) % patch_lanes + j * patch_lanes;
}

template <class Body>
__device__ inline void for_side(const Body& body) {
#pragma unroll
  for (int i = 0; i < patch_side; ++i) body(i);
}

template <class Body>
__device__ inline void for_patch(const Body& body) {
  for_side([&](int i) { for_side([&](int j) { body(i, j); }); });
}

/// Over the threads that share a row. The whole warp must call it.
template <class Combine>
__device__ inline float along_patch_row(float value, const Combine& combine) {
#pragma unroll
  for (int distance = patch_lanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
  return value;
}

/// A square's rows or columns in an operand. Fewer than a whole side are left at an edge, or none past it.
struct Stretch {
  __device__ Stretch(int64_t start, int64_t end)
      : first(start), count(static_cast<int>(end - start < attention_tile ? end - start : attention_tile)) {}

  int64_t first;
  int count;
};

/// One head's matrix in an operand.
struct HeadMatrix {
  __device__ HeadMatrix(const AttentionProblem& problem, const AttentionProblem::Strides& own, int64_t head)
      : strides(own), start(problem.start(own, head)) {}

  __device__ int64_t operator()(int64_t row, int64_t column) const {
    return start + row * strides.row + column * strides.column;
  }

  const AttentionProblem::Strides& strides;
  int64_t start;
};

/// Fills a square, with zeros past the edges.
__device__ inline void stage(Square& square, const Buffer& buffer, const HeadMatrix& matrix, Stretch rows,
                             Stretch columns) {
  const int column = static_cast<int>(threadIdx.x) % attention_tile;
#pragma unroll 4
  for (int row = static_cast<int>(threadIdx.x) / attention_tile; row < attention_tile;
       row += attention_threads / attention_tile) {
    square[row][column] = row < rows.count && column < columns.count
                              ? load(buffer, matrix(rows.first + row, columns.first + column))
                              : 0;
  }
}

/// sums += a b, after waiting for the squares to be filled. They are free again when it returns.
template <bool transpose_a, bool transpose_b>
__device__ inline void add_product(Patch& sums, const Squares& squares, int rows, int depth) {
  __syncthreads();
  if (patch_row(0) < rows) {
#pragma unroll 4
    for (int k = 0; k < depth; ++k) {
      for_patch([&](int i, int j) {
        sums[i][j] += (transpose_a ? squares.a[k][patch_row(i)] : squares.a[patch_row(i)][k]) *
                      (transpose_b ? squares.b[patch_column(j)][k] : squares.b[k][patch_column(j)]);
      });
    }
  }
  __syncthreads();
}

__device__ inline void spread(Square& square, const Patch& patch) {
  for_patch([&](int i, int j) { square[patch_row(i)][patch_column(j)] = patch[i][j]; });
}

__device__ inline void store_patch(const Buffer& buffer, const HeadMatrix& matrix, Stretch rows,
                                   Stretch columns, const Patch& patch, float factor = 1) {
  for_patch([&](int i, int j) {
    if (patch_row(i) < rows.count && patch_column(j) < columns.count)
      store(buffer, matrix(rows.first + patch_row(i), columns.first + patch_column(j)), patch[i][j] * factor);
  });
}

/// A block's place among squares that cover `matrices` of [rows, columns].
struct BlockPlace {
  __device__ BlockPlace(int64_t all_rows, int64_t all_columns)
      : BlockPlace(all_rows, all_columns, ceil_div(all_rows, attention_tile),
                   ceil_div(all_columns, attention_tile)) {}
  __device__ BlockPlace(int64_t all_rows, int64_t all_columns, int64_t down, int64_t across)
      : matrix(blockIdx.x / across / down),
        rows(blockIdx.x / across % down * attention_tile, all_rows),
        columns(blockIdx.x % across * attention_tile, all_columns) {}

  int64_t matrix;
  Stretch rows, columns;
};

/// The scores of one head, a square at a time.
class HeadScores {
 public:
  __device__ HeadScores(const AttentionArguments& args, int64_t head)
      : query(args.problem, args.problem.query, head),
        key(args.problem, args.problem.key, head),
        value(args.problem, args.problem.value, head),
        dy(args.problem, args.problem.dy, head),
        statistics(args.problem, args.problem.statistics, head),
        args_(args),
        head_(head),
        first_seen_(args.problem.first_seen(args.past, head)),
        mask_(args.problem, args.problem.mask, head),
        bias_(args.problem, args.problem.bias, head) {}

  /// How many keys any of these queries sees.
  __device__ int64_t seen_by(Stretch queries) const {
    return args_.problem.seen(first_seen_, queries.first + queries.count - 1);
  }

  /// Minus infinity where a key is hidden, and past the edges.
  __device__ void score(Patch& scores, Squares& squares, Stretch queries, Stretch keys) const {
    const AttentionProblem& p = args_.problem;
    multiply_rows(scores, squares, args_.query, query, queries, args_.key, key, keys, p.width);
    for_patch([&](int i, int j) {
      const int64_t row = queries.first + patch_row(i);
      const int64_t column = keys.first + patch_column(j);
      const bool is_seen = patch_row(i) < queries.count && column < p.seen(first_seen_, row) &&
                           (args_.mask == nullptr || args_.mask[mask_(row, column)] != 0);
      const float bias = is_seen && p.has_bias ? load(args_.bias, bias_(row, column)) : 0;
      scores[i][j] = is_seen ? scores[i][j] * p.scale + bias : -INFINITY;
    });
  }

  /// What dropout multiplies a weight by.
  __device__ float kept(Stretch queries, Stretch keys, int i, int j) const {
    if (args_.dropout_key == nullptr) return 1;
    const AttentionProblem& p = args_.problem;
    const uint32_t bits =
        ops::Dropout::bits(args_.dropout_key[0], args_.dropout_key[p.dropout_key_stride],
                           p.place(head_, queries.first + patch_row(i), keys.first + patch_column(j)));
    return bits >= p.threshold ? p.kept_scale : 0;
  }

  /// Makes the weights again, after dropout, and the scores' gradients.
  __device__ void differentiate(Patch& weights, Patch& dscores, Squares& squares, Stretch queries,
                                Stretch keys) const {
    const AttentionProblem& p = args_.problem;
    score(weights, squares, queries, keys);
    multiply_rows(dscores, squares, args_.dy, dy, queries, args_.value, value, keys, p.value_width);
    for_side([&](int i) {
      const int64_t row = queries.first + (patch_row(i) < queries.count ? patch_row(i) : 0);
      const QueryTerms terms = args_.terms[head_ * p.queries + row];
      for_side([&](int j) {
        const bool is_hidden = weights[i][j] == -INFINITY;
        const float weight = expf(weights[i][j] - terms.shift - terms.rest);
        const float factor = kept(queries, keys, i, j);
        dscores[i][j] = is_hidden ? 0 : weight * (dscores[i][j] * factor - terms.mean);
        weights[i][j] = is_hidden ? 0 : weight * factor;
      });
    });
  }

  const HeadMatrix query, key, value, dy, statistics;

 private:
  /// The products of some rows of `a` with some rows of `b`.
  __device__ static void multiply_rows(Patch& products, Squares& squares, const Buffer& a,
                                       const HeadMatrix& in_a, Stretch a_rows, const Buffer& b,
                                       const HeadMatrix& in_b, Stretch b_rows, int64_t width) {
    for_patch([&](int i, int j) { products[i][j] = 0; });
    for (int64_t first = 0; first < width; first += attention_tile) {
      const Stretch columns(first, width);
      stage(squares.a, a, in_a, a_rows, columns);
      stage(squares.b, b, in_b, b_rows, columns);
      add_product<false, true>(products, squares, a_rows.count, columns.count);
    }
  }

  const AttentionArguments& args_;
  int64_t head_, first_seen_;
  HeadMatrix mask_, bias_;
};

}  // namespace

PLUMB_KERNEL(attend, AttentionArguments, attention_threads) {
  __shared__ Squares squares;
  const AttentionProblem& p = args.problem;
  const BlockPlace place(p.queries, p.value_width);
  const HeadScores head(args, place.matrix);
  Patch sums{};
  float largest[patch_side];
  // Of this thread's columns alone, until the end.
  float totals[patch_side]{};
  for_side([&](int i) { largest[i] = -INFINITY; });
  const auto shift_of = [](float score) { return score == -INFINITY ? 0 : score; };

  const int64_t seen = head.seen_by(place.rows);
  for (int64_t first = 0; first < seen; first += attention_tile) {
    const Stretch keys(first, seen);
    Patch scores;
    head.score(scores, squares, place.rows, keys);
    for_side([&](int i) {
      const float before = largest[i];
      for_side([&](int j) { largest[i] = fmaxf(largest[i], scores[i][j]); });
      largest[i] = along_patch_row(largest[i], [](float a, float b) { return fmaxf(a, b); });
      const float fading = expf(before - shift_of(largest[i]));
      totals[i] *= fading;
      for_side([&](int j) {
        const float weight = expf(scores[i][j] - shift_of(largest[i]));
        totals[i] += weight;
        sums[i][j] *= fading;
        scores[i][j] = weight * head.kept(place.rows, keys, i, j);
      });
    });
    spread(squares.a, scores);
    stage(squares.b, args.value, head.value, keys, place.columns);
    add_product<false, false>(sums, squares, place.rows.count, keys.count);
  }

  for_side([&](int i) {
    const float total = along_patch_row(totals[i], [](float a, float b) { return a + b; });
    for_side([&](int j) { sums[i][j] = total != 0 ? sums[i][j] / total : 0; });
    if (patch_row(i) >= place.rows.count || place.columns.first + patch_column(0) > 0) return;
    const int64_t row = place.rows.first + patch_row(i);
    const float rest = total != 0 ? logf(total) : 0;
    args.statistics[head.statistics(row, 0)] = shift_of(largest[i]) + (p.has_bias ? 0 : rest);
    if (p.has_bias) args.statistics[head.statistics(row, 1)] = rest;
  });
  store_patch(args.y, {p, p.y, place.matrix}, place.rows, place.columns, sums);
}

PLUMB_KERNEL(attention_terms, AttentionArguments, attention_threads) {
  const AttentionProblem& p = args.problem;
  for_each_pack<1>(p.heads * p.queries, [&](int64_t index) {
    const HeadMatrix y(p, p.y, index / p.queries);
    const HeadMatrix dy(p, p.dy, index / p.queries);
    const int64_t row = index % p.queries;
    float mean = 0;
    for (int64_t c = 0; c < p.value_width; ++c) mean += load(args.y, y(row, c)) * load(args.dy, dy(row, c));
    const HeadMatrix statistics(p, p.statistics, index / p.queries);
    args.terms[index] = {args.statistics[statistics(row, 0)],
                         p.has_bias ? args.statistics[statistics(row, 1)] : 0, mean};
  });
}

PLUMB_KERNEL(attention_query_grad, AttentionArguments, attention_threads) {
  __shared__ Squares squares;
  const AttentionProblem& p = args.problem;
  const BlockPlace place(p.queries, p.width);
  const HeadScores head(args, place.matrix);
  Patch sums{};
  const int64_t seen = head.seen_by(place.rows);
  for (int64_t first = 0; first < seen; first += attention_tile) {
    const Stretch keys(first, seen);
    Patch weights;
    Patch dscores;
    head.differentiate(weights, dscores, squares, place.rows, keys);
    spread(squares.a, dscores);
    stage(squares.b, args.key, head.key, keys, place.columns);
    add_product<false, false>(sums, squares, place.rows.count, keys.count);
  }
  store_patch(args.dquery, {p, p.dquery, place.matrix}, place.rows, place.columns, sums, p.scale);
}

PLUMB_KERNEL(attention_key_grad, AttentionArguments, attention_threads) {
  __shared__ Squares squares;
  const AttentionProblem& p = args.problem;
  const BlockPlace place(p.keys, p.width > p.value_width ? p.width : p.value_width);
  const Stretch key_columns(place.columns.first, p.width);
  const Stretch value_columns(place.columns.first, p.value_width);
  const int64_t first_head = place.matrix * p.key.group;
  Patch dkeys{};
  Patch dvalues{};
  for (int64_t member = 0; member < p.key.group; ++member) {
    const HeadScores head(args, first_head + member);
    for (int64_t first = 0; first < p.queries; first += attention_tile) {
      const Stretch queries(first, p.queries);
      const Stretch keys(place.rows.first, head.seen_by(queries));
      if (keys.count <= 0) continue;
      Patch weights;
      Patch dscores;
      head.differentiate(weights, dscores, squares, queries, keys);
      spread(squares.a, weights);
      stage(squares.b, args.dy, head.dy, queries, value_columns);
      add_product<true, false>(dvalues, squares, keys.count, queries.count);
      spread(squares.a, dscores);
      stage(squares.b, args.query, head.query, queries, key_columns);
      add_product<true, false>(dkeys, squares, keys.count, queries.count);
    }
  }
  store_patch(args.dkey, {p, p.dkey, first_head}, place.rows, key_columns, dkeys, p.scale);
  store_patch(args.dvalue, {p, p.dvalue, first_head}, place.rows, value_columns, dvalues);
}

PLUMB_KERNEL(attention_bias_grad, AttentionArguments, attention_threads) {
  __shared__ Squares squares;
  const AttentionProblem& p = args.problem;
  const BlockPlace place(p.bias_rows, p.keys);
  // A bias with one row is that of every query.
  const int64_t end = p.bias_rows > 1 ? place.rows.first + place.rows.count : p.queries;
  Patch sums{};
  for (int64_t repeat = 0; repeat < p.heads / p.bias_matrices; ++repeat) {
    const HeadScores head(args, p.head_under_bias(place.matrix, repeat));
    for (int64_t first = place.rows.first; first < end; first += attention_tile) {
      const Stretch queries(first, end);
      const Stretch keys(place.columns.first, head.seen_by(queries));
      if (keys.count <= 0) continue;
      Patch weights;
      Patch dscores;
      head.differentiate(weights, dscores, squares, queries, keys);
      for_patch([&](int i, int j) { sums[i][j] += dscores[i][j]; });
    }
  }
  if (p.bias_rows == 1) {
    spread(squares.a, sums);
    __syncthreads();
    for (int row = 1; row < attention_tile && patch_row(0) == 0; ++row)
      for_side([&](int j) { sums[0][j] += squares.a[row][patch_column(j)]; });
  }
  store_patch(args.dbias, {p, p.dbias, p.head_under_bias(place.matrix, 0)}, place.rows, place.columns, sums);
}

}  // namespace plumb::cuda
