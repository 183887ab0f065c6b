#include "cuda/code/attention.h"
#include "cuda/code/warp_products.cuh"
#include "plumb/core/ops/dropout.h"

// FlashAttention-2's method on tensor cores. A block keeps a tile of its own tokens, 16 to a warp, while the
// other side's pass through shared memory. The gradient goes over the scores twice, by queries and by keys,
// so that no two blocks write one value.

namespace plumb::cuda {
namespace {

/// A head's place on the leading axes, found once and in 32 bits, since division is slow.
class Head {
 public:
  __device__ Head(const AttentionArguments& args, unsigned number)
      : index(number), first_seen(static_cast<int>(args.problem.first_seen(args.past, number))) {
#pragma unroll
    for (int axis = last; axis >= 0; --axis) {
      const auto size = static_cast<unsigned>(args.problem.leading[axis]);
      place_[axis] = number % size;
      number /= size;
    }
    shared_place_ = place_[last] / static_cast<unsigned>(args.problem.key.group);
  }

  __device__ int64_t start(const AttentionProblem::Strides& strides) const {
    int64_t offset = (strides.group > 1 ? shared_place_ : place_[last]) * strides.leading[last];
#pragma unroll
    for (int axis = 0; axis < last; ++axis) offset += place_[axis] * strides.leading[axis];
    return offset;
  }

  template <DType type>
  __device__ Rows<type> rows(const Buffer& buffer, const AttentionProblem::Strides& strides, int64_t count,
                             int64_t width) const {
    return {static_cast<Stored<type>*>(buffer.data) + start(strides), strides.row, static_cast<int>(count),
            static_cast<int>(width)};
  }

  unsigned index;
  int first_seen;

 private:
  static constexpr int last = AttentionProblem::axes - 1;

  unsigned place_[AttentionProblem::axes], shared_place_;
};

/// A warp's scores with `columns` of the other side's tokens. Its rows are queries, unless `by_keys`.
template <int columns, bool by_keys>
class WarpScores {
 public:
  using Tile = WarpTile<columns>;

  __device__ WarpScores(const AttentionArguments& args, const Head& head, int first_row, int first_column)
      : args_(args),
        head_(head),
        query_(by_keys ? first_column + Tile::lane_column() : first_row + Tile::lane_row()),
        key_(by_keys ? first_row + Tile::lane_row() : first_column + Tile::lane_column()) {
    const AttentionProblem& p = args.problem;
    const auto queries = static_cast<int>(p.queries);
    const auto keys = static_cast<int>(p.keys);
    const int first_query = by_keys ? first_column : first_row;
    const int end_of_keys = by_keys ? first_row + warp_rows : first_column + columns;
    if (first_query + (by_keys ? columns : warp_rows) > queries || end_of_keys > keys ||
        end_of_keys > head.first_seen + first_query) {
      hide([&](int place) {
        return query(place) >= queries || key(place) >= keys || key(place) >= head.first_seen + query(place);
      });
    }
    if (args.mask == nullptr) return;
    const uint8_t* mask = args.mask + head.start(p.mask);
    hide([&](int place) { return mask[offset(p.mask, place)] == 0; });
  }

  /// The whole warp must call it.
  __device__ bool are_all_hidden() const { return __ballot_sync(0xffffffff, hidden_ != all) == 0; }
  __device__ bool is_hidden(int place) const { return (hidden_ >> place & 1) != 0; }

  /// From the products of queries and keys. A score that is hidden is minus infinity.
  __device__ void make_scores(Tile& tile) const {
    const AttentionProblem& p = args_.problem;
    Tile::for_each([&](int place) { tile[place] *= p.scale; });
    if (p.has_bias) {
      const int64_t start = head_.start(p.bias);
      Tile::for_each([&](int place) { tile[place] += load(args_.bias, start + offset(p.bias, place)); });
    }
    if (hidden_ != 0)
      Tile::for_each([&](int place) { tile[place] = is_hidden(place) ? -INFINITY : tile[place]; });
  }

  /// Calls body(place, factor) with what dropout multiplies each weight by, if there is dropout.
  template <class Body>
  __device__ void for_dropout(const Body& body) const {
    if (args_.dropout_key == nullptr) return;
    const AttentionProblem& p = args_.problem;
    const auto key_low = static_cast<uint32_t>(args_.dropout_key[0]);
    const auto key_high = static_cast<uint32_t>(args_.dropout_key[p.dropout_key_stride]);
    const uint64_t first = p.place(head_.index, query_, key_);
    Tile::for_each([&](int place) {
      const uint64_t number = first + (query(place) - query_) * p.keys + (key(place) - key_);
      body(place, ops::Dropout::bits(key_low, key_high, number) >= p.threshold ? p.kept_scale : 0);
    });
  }

  /// Turns the products of queries and keys into the weights after dropout, and those of dy and values into
  /// the scores' gradients. terms_of(place) gives the QueryTerms.
  template <class TermsOf>
  __device__ void differentiate(Tile& weights, Tile& dscores, const TermsOf& terms_of) const {
    make_scores(weights);
    Tile::for_each([&](int place) {
      weights[place] = quick_exp(weights[place] - terms_of(place).shift - terms_of(place).rest);
    });
    const auto finish = [&](int place, float factor) {
      dscores[place] = weights[place] * (dscores[place] * factor - terms_of(place).mean);
      weights[place] *= factor;
    };
    for_dropout(finish);
    if (args_.dropout_key == nullptr) Tile::for_each([&](int place) { finish(place, 1); });
    if (hidden_ == 0) return;
    // Not left to a weight of 0, since a hidden key's value may be anything.
    Tile::for_each([&](int place) {
      if (is_hidden(place)) weights[place] = dscores[place] = 0;
    });
  }

 private:
  static constexpr uint32_t all = 0xffffffff >> (32 - Tile::places);

  __device__ int query(int place) const {
    return query_ + (by_keys ? Tile::across(place) : Tile::down(place));
  }
  __device__ int key(int place) const { return key_ + (by_keys ? Tile::down(place) : Tile::across(place)); }

  /// One that is safe to read for a hidden score, so that no load waits behind a branch.
  __device__ int offset(const AttentionProblem::Strides& strides, int place) const {
    return is_hidden(place)
               ? 0
               : query(place) * static_cast<int>(strides.row) + key(place) * static_cast<int>(strides.column);
  }

  template <class Hides>
  __device__ void hide(const Hides& hides) {
    uint32_t more = 0;
    Tile::for_each([&](int place) { more |= hides(place) ? 1U << place : 0; });
    hidden_ |= more;
  }

  const AttentionArguments& args_;
  const Head& head_;
  /// Of this lane's first score.
  int query_, key_;
  /// A bit for each place.
  uint32_t hidden_ = 0;
};

/// The block's head and first query. The last tiles see the most keys, and so start first.
struct QueryTile {
  __device__ QueryTile(const AttentionArguments& args, unsigned block)
      : head(args, block % static_cast<unsigned>(args.problem.heads)),
        first(static_cast<int>(ceil_div(args.problem.queries, attention_tile) - 1 -
                               block / static_cast<unsigned>(args.problem.heads)) *
              attention_tile),
        seen(args.problem.seen(head.first_seen,
                               std::min<int64_t>(first + attention_tile, args.problem.queries) - 1)) {}

  Head head;
  int first;
  /// How many keys any of its queries sees. Those after them may be anything, and are not read.
  int64_t seen;
};

template <DType type, int width>
__device__ void attend_in_warps(const AttentionArguments& args) {
  constexpr int step = MmaAttention::forward_step;
  using Scores = WarpScores<step, false>;
  using Tile = typename Scores::Tile;
  const AttentionProblem& p = args.problem;
  const QueryTile own(args, blockIdx.x);
  const Head& head = own.head;
  const Rows<type> keys = head.rows<type>(args.key, p.key, own.seen, p.width);
  const Rows<type> values = head.rows<type>(args.value, p.value, own.seen, p.value_width);
  const auto queries = SharedRows<type, width>::first();
  const auto stage = [&](int turn) { return queries.from(attention_tile + turn % 2 * 2 * step); };
  const auto fetch_turn = [&](int turn) {
    stage(turn).template start_copying<step>(keys, turn * step);
    stage(turn).from(step).template start_copying<step>(values, turn * step);
  };
  queries.template start_copying<attention_tile>(head.rows<type>(args.query, p.query, p.queries, p.width),
                                                 own.first);
  fetch_turn(0);

  WarpTile<width> sums{};
  float largest[2]{-INFINITY, -INFINITY};
  // Of this lane's columns alone, until the end.
  float totals[2]{};
  const auto shift_of = [](float score) { return score == -INFINITY ? 0 : score; };
  for (int turn = 0; turn * step < keys.count; ++turn) {
    const Scores scores(args, head, own.first + warp_row(), turn * step);
    finish_copies();
    __syncthreads();
    if ((turn + 1) * step < keys.count) fetch_turn(turn + 1);
    if (scores.are_all_hidden()) continue;

    Tile tile = multiply_rows<step>(queries.from(warp_row()), stage(turn));
    scores.make_scores(tile);
    const float before[2]{largest[0], largest[1]};
    Tile::for_each(
        [&](int place) { largest[Tile::half(place)] = fmaxf(largest[Tile::half(place)], tile[place]); });
    float shift[2];
    float fading[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      largest[half] = along_row(largest[half], [](float a, float b) { return fmaxf(a, b); });
      shift[half] = shift_of(largest[half]);
      fading[half] = quick_exp(before[half] - shift[half]);
      totals[half] *= fading[half];
    }
    sums.for_each([&](int place) { sums[place] *= fading[Tile::half(place)]; });
    Tile::for_each([&](int place) {
      tile[place] = quick_exp(tile[place] - shift[Tile::half(place)]);
      totals[Tile::half(place)] += tile[place];
    });
    scores.for_dropout([&](int place, float factor) { tile[place] *= factor; });
    add_weighted_rows(sums, tile, stage(turn).from(step));
  }

  Floats<2> factors;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float total = along_row(totals[half], [](float a, float b) { return a + b; });
    factors[half] = total != 0 ? 1 / total : 0;
    const int row = own.first + warp_row() + Tile::lane_row() + 8 * half;
    if (row >= p.queries || Tile::lane_column() > 0) continue;
    float* statistics = args.statistics + head.start(p.statistics) + row * p.statistics.row;
    const float rest = total != 0 ? logf(total) : 0;
    statistics[0] = shift_of(largest[half]) + (p.has_bias ? 0 : rest);
    if (p.has_bias) statistics[p.statistics.column] = rest;
  }
  store_rows(head.rows<type>(args.y, p.y, p.queries, p.value_width), own.first + warp_row(), sums, factors);
}

template <DType type, int width>
__device__ void differentiate_queries(const AttentionArguments& args, unsigned block) {
  constexpr int step = MmaAttention::backward_step;
  using Scores = WarpScores<step, false>;
  using Tile = typename Scores::Tile;
  const AttentionProblem& p = args.problem;
  const QueryTile own(args, block);
  const Head& head = own.head;
  const Rows<type> keys = head.rows<type>(args.key, p.key, own.seen, p.width);
  const Rows<type> values = head.rows<type>(args.value, p.value, own.seen, p.value_width);
  const auto queries = SharedRows<type, width>::first();
  const auto dy = queries.from(attention_tile);
  const auto stage = [&](int turn) { return dy.from(attention_tile + turn % 2 * 2 * step); };
  const auto fetch_turn = [&](int turn) {
    stage(turn).template start_copying<step>(keys, turn * step);
    stage(turn).from(step).template start_copying<step>(values, turn * step);
  };
  queries.template start_copying<attention_tile>(head.rows<type>(args.query, p.query, p.queries, p.width),
                                                 own.first);
  dy.template start_copying<attention_tile>(head.rows<type>(args.dy, p.dy, p.queries, p.value_width),
                                            own.first);
  fetch_turn(0);
  const auto terms_at = [&](int down) {
    const int row = own.first + warp_row() + Tile::lane_row() + down;
    return args.terms[head.index * p.queries + (row < p.queries ? row : 0)];
  };
  const QueryTerms terms[2]{terms_at(0), terms_at(8)};

  WarpTile<width> sums{};
  for (int turn = 0; turn * step < keys.count; ++turn) {
    const Scores scores(args, head, own.first + warp_row(), turn * step);
    finish_copies();
    __syncthreads();
    if ((turn + 1) * step < keys.count) fetch_turn(turn + 1);
    if (scores.are_all_hidden()) continue;

    Tile weights = multiply_rows<step>(queries.from(warp_row()), stage(turn));
    Tile dscores = multiply_rows<step>(dy.from(warp_row()), stage(turn).from(step));
    scores.differentiate(weights, dscores, [&](int place) { return terms[Tile::half(place)]; });
    add_weighted_rows(sums, dscores, stage(turn));
  }
  store_rows(head.rows<type>(args.dquery, p.dquery, p.queries, p.width), own.first + warp_row(), sums,
             {p.scale, p.scale});
}

/// And the values.
template <DType type, int width>
__device__ void differentiate_keys(const AttentionArguments& args, unsigned block) {
  constexpr int step = MmaAttention::backward_step;
  using Scores = WarpScores<step, true>;
  using Tile = typename Scores::Tile;
  __shared__ QueryTerms terms[2][step];
  const AttentionProblem& p = args.problem;
  const auto group = static_cast<unsigned>(p.key.group);
  const unsigned matrices = static_cast<unsigned>(p.heads) / group;
  const auto first = static_cast<int>(block / matrices * attention_tile);
  const unsigned first_head = block % matrices * group;
  const auto keys = SharedRows<type, width>::first();
  const auto values = keys.from(attention_tile);
  const auto stage = [&](int turn) { return values.from(attention_tile + turn % 2 * 2 * step); };

  WarpTile<width> dkeys{};
  WarpTile<width> dvalues{};
  for (unsigned member = 0; member < group; ++member) {
    const Head head(args, first_head + member);
    if (member == 0) {
      keys.template start_copying<attention_tile>(head.rows<type>(args.key, p.key, p.keys, p.width), first);
      values.template start_copying<attention_tile>(
          head.rows<type>(args.value, p.value, p.keys, p.value_width), first);
    }
    const Rows<type> queries = head.rows<type>(args.query, p.query, p.queries, p.width);
    const Rows<type> dy = head.rows<type>(args.dy, p.dy, p.queries, p.value_width);
    const auto fetch_turn = [&](int turn) {
      stage(turn).template start_copying<step>(queries, turn * step);
      stage(turn).from(step).template start_copying<step>(dy, turn * step);
      const auto row = static_cast<int>(turn * step + threadIdx.x);
      if (threadIdx.x >= step) return;
      start_copy(&terms[turn % 2][threadIdx.x],
                 args.terms + head.index * p.queries + (row < queries.count ? row : 0), true);
    };
    // Earlier queries see none of these keys.
    int turn = first < head.first_seen ? 0 : (first - head.first_seen + 1) / step;
    if (turn * step < queries.count) fetch_turn(turn);
    for (; turn * step < queries.count; ++turn) {
      const Scores scores(args, head, first + warp_row(), turn * step);
      finish_copies();
      __syncthreads();
      if ((turn + 1) * step < queries.count) fetch_turn(turn + 1);
      if (scores.are_all_hidden()) continue;

      Tile weights = multiply_rows<step>(keys.from(warp_row()), stage(turn));
      Tile dscores = multiply_rows<step>(values.from(warp_row()), stage(turn).from(step));
      const QueryTerms* own_terms = terms[turn % 2] + Tile::lane_column();
      scores.differentiate(weights, dscores, [&](int place) { return own_terms[Tile::across(place)]; });
      add_weighted_rows(dvalues, weights, stage(turn).from(step));
      add_weighted_rows(dkeys, dscores, stage(turn));
    }
    // The next head's first copies must not overtake a slower warp, nor the block end before its own.
    finish_copies();
    __syncthreads();
  }
  const Head head(args, first_head);
  store_rows(head.rows<type>(args.dkey, p.dkey, p.keys, p.width), first + warp_row(), dkeys,
             {p.scale, p.scale});
  store_rows(head.rows<type>(args.dvalue, p.dvalue, p.keys, p.value_width), first + warp_row(), dvalues,
             {1, 1});
}

template <DType type, int width>
__device__ void differentiate_in_warps(const AttentionArguments& args) {
  if (blockIdx.x < args.key_blocks) {
    differentiate_keys<type, width>(args, blockIdx.x);
  } else {
    differentiate_queries<type, width>(args, blockIdx.x - args.key_blocks);
  }
}

}  // namespace

PLUMB_KERNEL(find_query_terms, AttentionArguments, 2 * attention_tile) {
  const AttentionProblem& p = args.problem;
  const QueryTile own(args, blockIdx.x);
  const int row = own.first + static_cast<int>(threadIdx.x / 2);
  const int64_t y = own.head.start(p.y) + row * p.y.row;
  const int64_t dy = own.head.start(p.dy) + row * p.dy.row;
  const auto width = static_cast<unsigned>(row < p.queries ? p.value_width : 0);
  float mean = 0;
  with_fixed_type(args.y, [&](const Buffer& typed) {
#pragma unroll 8
    for (unsigned column = threadIdx.x % 2 * 4; column < width; column += 8) {
      const Floats<4> results = load<4>(typed, y + column);
      const Floats<4> gradients = load<4>({args.dy.data, typed.type}, dy + column);
      mean += sum_of(each<4>([&](int lane) { return results[lane] * gradients[lane]; }));
    }
  });
  mean += __shfl_xor_sync(0xffffffff, mean, 1);
  if (row >= p.queries || threadIdx.x % 2 > 0) return;
  const float* statistics = args.statistics + own.head.start(p.statistics) + row * p.statistics.row;
  args.terms[own.head.index * p.queries + row] = {statistics[0],
                                                  p.has_bias ? statistics[p.statistics.column] : 0, mean};
}

// NOLINTBEGIN(bugprone-macro-parentheses): a name, not an expression
#define PLUMB_MMA_ATTENTION(name, type, width, blocks)                                             \
  PLUMB_RESIDENT_KERNEL(attend_##name, AttentionArguments, warp_product_threads, blocks) {         \
    attend_in_warps<DType::type, width>(args);                                                     \
  }                                                                                                \
  PLUMB_RESIDENT_KERNEL(attention_grad_##name, AttentionArguments, warp_product_threads, blocks) { \
    differentiate_in_warps<DType::type, width>(args);                                              \
  }                                                                                                \
  const MmaAttention attention_##name { DType::type, width, &attend_##name, &attention_grad_##name }
// NOLINTEND(bugprone-macro-parentheses)

PLUMB_MMA_ATTENTION(f32_64, float32, 64, 2);
PLUMB_MMA_ATTENTION(f16_64, float16, 64, 3);
PLUMB_MMA_ATTENTION(bf16_64, bfloat16, 64, 3);
PLUMB_MMA_ATTENTION(f16_128, float16, 128, 2);
PLUMB_MMA_ATTENTION(bf16_128, bfloat16, 128, 2);
const std::array<MmaAttention, 5> mma_attentions{attention_f32_64, attention_f16_64, attention_bf16_64,
                                                 attention_f16_128, attention_bf16_128};

}  // namespace plumb::cuda
