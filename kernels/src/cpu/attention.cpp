#include "cpu/attention.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "attention_problem.h"
#include "plumb/core/ops/attention.h"
#include "workspace.h"

namespace plumb::cpu {
namespace {

// A task copies a block of queries, and then each tile of keys and values, to dense scratch memory. It scores
// a strip of the block at a time, and only as far as that strip sees.
constexpr int64_t most_block_queries = 1056;
constexpr int64_t tile_keys = 256;
constexpr int64_t strip_queries = 48;

constexpr float hidden_score = -std::numeric_limits<float>::infinity();

struct Span {
  int64_t first, count;

  int64_t end() const { return first + count; }
  /// Its next `most` places from `place` on.
  Span piece(int64_t place, int64_t most) const { return {place, std::min(most, end() - place)}; }
};

/// The keys of a tile that a strip's queries attend to.
struct StripKeys {
  Span by_row(int64_t row) const { return {by_any.first, counts[row]}; }

  Span by_any;
  std::array<int64_t, strip_queries> counts{};
};

/// A matrix for each thread, or for each task.
class ScratchMatrix {
 public:
  ScratchMatrix(Workspace& workspace, int64_t rows, int64_t columns, int64_t copies)
      // An odd number of cache lines, so that rows do not compete for the same cache sets.
      : row_((ceil_div(columns, 16) | 1) * 16), values_(workspace.add(rows * row_, copies)) {}

  StridedMatrix at(const Operands& operands, int64_t copy) const {
    return {values_.at(operands, copy), row_, 1};
  }

 private:
  int64_t row_;
  Scratch<float> values_;
};

void clear_matrix(const StridedMatrix& to, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[i][j * to.column] = 0;
  }
}

/// to = from * factor, or to += that.
void move_matrix(const StridedMatrix& from, int64_t rows, int64_t columns, const StridedMatrix& to,
                 float factor = 1, bool add = false) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* source = from[i];
    float* const target = to[i];
    const auto move_row = [&](int64_t from_step, int64_t to_step) {
      for (int64_t j = 0; j < columns; ++j)
        target[j * to_step] = source[j * from_step] * factor + (add ? target[j * to_step] : 0);
    };
    // Apart, so that it is vectorised.
    from.column == 1 && to.column == 1 ? move_row(1, 1) : move_row(from.column, to.column);
  }
}

/// One head of one run.
class Head {
 public:
  Head(const AttentionProblem& problem, const TileMath& math, const Operands& at, int64_t index)
      : problem_(problem),
        math_(math),
        at_(at),
        index_(index),
        first_seen_(problem.first_seen(at.in<int64_t>(ops::Attention::past), index)) {}

  StridedMatrix input(int index, const AttentionProblem::Strides& strides) const {
    return matrix(at_.in(index), strides);
  }
  StridedMatrix output(int index, const AttentionProblem::Strides& strides) const {
    return matrix(at_.out(index), strides);
  }

  /// Those of the keys that a query sees, which may be none.
  Span seen_by(int64_t query, Span keys) const {
    return {keys.first, std::clamp<int64_t>(problem_.seen(first_seen_, query) - keys.first, 0, keys.count)};
  }

  /// The same without the last keys, if a mask hides those, as a causal or a padding mask does.
  Span attended_by(int64_t query, Span keys) const {
    keys = seen_by(query, keys);
    const uint8_t* mask = mask_of(query, keys);
    if (mask == nullptr || problem_.mask.column != 1) return keys;
    constexpr std::array<uint8_t, 8> hidden{};
    while (keys.count >= 8 && std::memcmp(mask + keys.count - 8, hidden.data(), 8) == 0) keys.count -= 8;
    while (keys.count > 0 && mask[keys.count - 1] == 0) --keys.count;
    return keys;
  }

  StripKeys attended_by(Span strip, Span keys) const {
    StripKeys found{.by_any = {keys.first, 0}};
    for (int64_t row = 0; row < strip.count; ++row) {
      found.counts[row] = attended_by(strip.first + row, keys).count;
      found.by_any.count = std::max(found.by_any.count, found.counts[row]);
    }
    return found;
  }

  void load_transposed(const StridedMatrix& from, Span keys, int64_t width, const StridedMatrix& to) const {
    if (from.column == 1) return math_.transpose(from.from(keys.first), keys.count, width, to);
    move_matrix(from.from(keys.first), keys.count, width, to.transposed());
  }

  /// The scale goes on the queries, which are fewer than the scores, unless a product would round them again.
  float query_scale() const { return math_.rounds() ? 1 : problem_.scale; }
  float score_scale() const { return math_.rounds() ? problem_.scale : 1; }

  /// From products to scores.
  void complete_scores(int64_t query, Span keys, float* scores) const {
    if (score_scale() != 1) move_matrix({scores, 0, 1}, 1, keys.count, {scores, 0, 1}, score_scale());
    if (problem_.has_bias) {
      move_matrix(input(ops::Attention::bias, problem_.bias).from(query, keys.first), 1, keys.count,
                  {scores, 0, 1}, 1, /*add=*/true);
    }
    const uint8_t* mask = mask_of(query, keys);
    const AttentionProblem::Strides& strides = problem_.mask;
    if (mask == nullptr || (strides.column == 1 && std::memchr(mask, 0, keys.count) == nullptr)) return;
    const auto hide = [&](int64_t step) {
      for (int64_t j = 0; j < keys.count; ++j) scores[j] = mask[j * step] != 0 ? scores[j] : hidden_score;
    };
    strides.column == 1 ? hide(1) : hide(strides.column);
  }

  void drop(int64_t query, Span keys, float* values) const {
    const int64_t* key = at_.in<int64_t>(ops::Attention::dropout_key);
    if (key == nullptr) return;
    const auto first = static_cast<int64_t>(problem_.place(index_, query, keys.first));
    // The high word of the place is part of the key, so a run stops where that changes.
    for (int64_t place = first, end = first + keys.count; place < end; place = (place | 0xffffffff) + 1) {
      math_.drop(values + (place - first), std::min(end, (place | 0xffffffff) + 1) - place,
                 static_cast<uint32_t>(key[0] + place),
                 static_cast<uint32_t>(key[problem_.dropout_key_stride] + (place >> 32)), problem_.threshold,
                 problem_.kept_scale);
    }
  }

 private:
  StridedMatrix matrix(float* data, const AttentionProblem::Strides& strides) const {
    return {data + problem_.start(strides, index_), strides.row, strides.column};
  }

  const uint8_t* mask_of(int64_t query, Span keys) const {
    const auto* mask = at_.in<const uint8_t>(ops::Attention::mask);
    const AttentionProblem::Strides& strides = problem_.mask;
    if (mask == nullptr) return nullptr;
    return mask + problem_.start(strides, index_) + query * strides.row + keys.first * strides.column;
  }

  const AttentionProblem& problem_;
  const TileMath& math_;
  const Operands& at_;
  int64_t index_;
  int64_t first_seen_;
};

/// The size of even blocks of queries, of which there are `wanted` or more if the strips allow.
int64_t block_of_queries(int64_t queries, int64_t wanted) {
  const int64_t blocks = std::max(wanted, ceil_div(queries, most_block_queries));
  return std::min(queries, round_up(ceil_div(queries, blocks), strip_queries));
}

/// Into how many parts each of `tasks` should be cut to keep the threads busy.
int64_t parts_for(const ThreadPool& pool, int64_t tasks) {
  return pool.size() == 1 ? 1 : ceil_div(int64_t{pool.size()} * ThreadPool::tasks_per_thread, tasks);
}

class AttentionForward {
 public:
  AttentionForward(const AttentionProblem& problem, ThreadPool& pool, std::shared_ptr<const TileMath> math,
                   Workspace& workspace)
      : p_(problem),
        pool_(pool),
        math_(std::move(math)),
        block_(block_of_queries(p_.queries, parts_for(pool, p_.heads))),
        blocks_(p_.heads * ceil_div(p_.queries, block_)),
        tile_(std::min(p_.keys, tile_keys)),
        splits_(std::min(parts_for(pool, blocks_), ceil_div(p_.keys, tile_))),
        queries_(workspace, block_, p_.width, pool.size()),
        keys_(workspace, p_.width, tile_, pool.size()),
        values_(workspace, tile_, p_.value_width, pool.size()),
        scores_(workspace, std::min(block_, strip_queries), tile_, pool.size()),
        sums_(workspace, block_, p_.value_width + 2, splits_ > 1 ? blocks_ * splits_ : pool.size()),
        products_(workspace.add(math_->scratch_floats(), pool.size())) {}

  void operator()(const Operands& at) const {
    pool_.run(blocks_ * splits_, [&](int64_t task, int thread) {
      const StridedMatrix sums = sums_.at(at, splits_ > 1 ? task : thread);
      attend(at, task / splits_, task % splits_, thread, sums);
      if (splits_ == 1) finish(at, task, sums);
    });
    if (splits_ == 1) return;
    pool_.run(blocks_, [&](int64_t block, int /*thread*/) {
      const StridedMatrix sums = sums_.at(at, block * splits_);
      for (int64_t split = 1; split < splits_; ++split)
        merge(sums_.at(at, block * splits_ + split), queries_of(block).count, sums);
      finish(at, block, sums);
    });
  }

 private:
  /// A query's row of `sums_`: the weighted values, the sum of the weights, and the score of a weight of 1.
  struct RunningSums {
    float& total() const { return values[width]; }
    float& largest() const { return values[width + 1]; }
    /// The largest score, unless every key so far is hidden.
    float shift() const { return largest() == hidden_score ? 0 : largest(); }
    void allow_for(float score) const {
      if (!(score > largest())) return;
      if (largest() != hidden_score)
        move_matrix({values, 0, 1}, 1, width + 1, {values, 0, 1}, std::exp(largest() - score));
      largest() = score;
    }

    float* values;
    int64_t width;
  };

  Head head_of(const Operands& at, int64_t block) const {
    return {p_, *math_, at, block / (blocks_ / p_.heads)};
  }
  Span queries_of(int64_t block) const {
    return Span{0, p_.queries}.piece(block % (blocks_ / p_.heads) * block_, block_);
  }

  void attend(const Operands& at, int64_t block, int64_t split, int thread, const StridedMatrix& sums) const {
    const Head head = head_of(at, block);
    const Span queries = queries_of(block);
    move_matrix(head.input(ops::Attention::query, p_.query).from(queries.first), queries.count, p_.width,
                queries_.at(at, thread), head.query_scale());
    for (int64_t i = 0; i < queries.count; ++i) {
      std::fill_n(sums[i], p_.value_width + 1, 0.0F);
      RunningSums{sums[i], p_.value_width}.largest() = hidden_score;
    }

    const int64_t seen = head.seen_by(queries.end() - 1, {0, p_.keys}).count;
    const Span own = Span{0, seen * (split + 1) / splits_}.piece(seen * split / splits_, seen);
    for (int64_t first = own.first; first < own.end(); first += tile_) {
      const Span keys = own.piece(first, tile_);
      head.load_transposed(head.input(ops::Attention::key, p_.key), keys, p_.width, keys_.at(at, thread));
      move_matrix(head.input(ops::Attention::value, p_.value).from(first), keys.count, p_.value_width,
                  values_.at(at, thread));
      for (int64_t i = 0; i < queries.count; i += strip_queries) {
        const Span strip = queries.piece(queries.first + i, strip_queries);
        const StripKeys attended = head.attended_by(strip, keys);
        const Span scored = attended.by_any;
        if (scored.count == 0) continue;
        const StridedMatrix scores = scores_.at(at, thread);
        math_->multiply({strip.count, scored.count, p_.width, queries_.at(at, thread).from(i),
                         keys_.at(at, thread), scores},
                        products_.at(at, thread));
        for (int64_t row = 0; row < strip.count; ++row)
          weigh(head, strip.first + row, attended.by_row(row), scored.count, scores[row],
                {sums[i + row], p_.value_width});
        math_->multiply(
            {strip.count, p_.value_width, scored.count, scores, values_.at(at, thread), sums.from(i),
             /*accumulate=*/true},
            products_.at(at, thread));
      }
    }
  }

  /// Turns a row of scores into weights: a step of the online softmax.
  void weigh(const Head& head, int64_t query, Span keys, int64_t scored, float* scores,
             const RunningSums& sums) const {
    std::fill(scores + keys.count, scores + scored, 0.0F);
    if (keys.count == 0) return;
    head.complete_scores(query, keys, scores);
    sums.allow_for(math_->largest(scores, keys.count));
    sums.total() += math_->exponentiate(scores, keys.count, sums.shift());
    head.drop(query, keys, scores);
  }

  void merge(const StridedMatrix& part, int64_t rows, const StridedMatrix& whole) const {
    for (int64_t i = 0; i < rows; ++i) {
      const RunningSums from{part[i], p_.value_width};
      const RunningSums to{whole[i], p_.value_width};
      to.allow_for(from.largest());
      move_matrix(part.from(i), 1, p_.value_width + 1, whole.from(i), std::exp(from.largest() - to.shift()),
                  /*add=*/true);
    }
  }

  void finish(const Operands& at, int64_t block, const StridedMatrix& all) const {
    const Head head = head_of(at, block);
    const Span queries = queries_of(block);
    const StridedMatrix y = head.output(0, p_.y).from(queries.first);
    const StridedMatrix statistics = head.output(1, p_.statistics).from(queries.first);
    for (int64_t i = 0; i < queries.count; ++i) {
      const RunningSums sums{all[i], p_.value_width};
      const bool has_key = sums.total() != 0;
      has_key ? move_matrix(all.from(i), 1, p_.value_width, y.from(i), 1 / sums.total())
              : clear_matrix(y.from(i), 1, p_.value_width);
      const float rest = has_key ? std::log(sums.total()) : 0;
      statistics[i][0] = p_.has_bias ? sums.shift() : sums.shift() + rest;
      if (p_.has_bias) statistics[i][statistics.column] = rest;
    }
  }

  AttentionProblem p_;
  ThreadPool& pool_;
  std::shared_ptr<const TileMath> math_;
  int64_t block_, blocks_, tile_;
  /// With few queries, several tasks share the keys that a block sees.
  int64_t splits_;
  ScratchMatrix queries_, keys_, values_, scores_, sums_;
  Scratch<float> products_;
};

class AttentionBackward {
 public:
  AttentionBackward(const AttentionProblem& problem, bool is_of_bias, ThreadPool& pool,
                    std::shared_ptr<const TileMath> math, Workspace& workspace)
      : p_(problem),
        of_bias_(is_of_bias),
        pool_(pool),
        math_(std::move(math)),
        block_(block_of_queries(p_.queries, 1)),
        tile_(std::min(p_.keys, tile_keys)),
        queries_(workspace, block_, p_.width, pool.size()),
        dy_(workspace, block_, p_.value_width, pool.size()),
        dqueries_(workspace, block_, p_.width, pool.size()),
        keys_(workspace, tile_, p_.width, pool.size()),
        keys_across_(workspace, p_.width, tile_, pool.size()),
        values_across_(workspace, p_.value_width, tile_, pool.size()),
        dkeys_(workspace, tile_, p_.width, pool.size()),
        dvalues_(workspace, tile_, p_.value_width, pool.size()),
        weights_(workspace, std::min(block_, strip_queries), tile_, pool.size()),
        dscores_(workspace, std::min(block_, strip_queries), tile_, pool.size()),
        means_(workspace.add(block_, pool.size())),
        products_(workspace.add(math_->scratch_floats(), pool.size())) {}

  void operator()(const Operands& at) const {
    if (of_bias_) return differentiate_bias(at);
    const int64_t group = p_.key.group;
    const int64_t groups = p_.heads / group;
    const auto sweep_group = [&](int64_t index, Span keys, unsigned wanted, int thread) {
      for (int64_t member = 0; member < group; ++member)
        sweep({at, thread, wanted, /*adds=*/member > 0}, index * group + member, {0, p_.queries}, keys);
    };
    // One pass takes five products, but only one task can have a group of heads. Two passes take seven.
    if (5 * round_up(groups, pool_.size()) <= 7 * groups) {
      return pool_.run(groups, [&](int64_t index, int thread) {
        sweep_group(index, {0, p_.keys}, of_queries | of_keys, thread);
      });
    }
    const int64_t tiles = ceil_div(p_.keys, tile_);
    pool_.run(groups * tiles, [&](int64_t task, int thread) {
      sweep_group(task / tiles, Span{0, p_.keys}.piece(task % tiles * tile_, tile_), of_keys, thread);
    });
    const int64_t block = block_of_queries(p_.queries, parts_for(pool_, p_.heads));
    const int64_t blocks = ceil_div(p_.queries, block);
    pool_.run(p_.heads * blocks, [&](int64_t task, int thread) {
      sweep({at, thread, of_queries}, task / blocks, Span{0, p_.queries}.piece(task % blocks * block, block),
            {0, p_.keys});
    });
  }

 private:
  /// The gradients that a task makes. That of the keys comes with that of the values.
  enum Wanted : uint8_t { of_queries = 1, of_keys = 2, of_bias = 4 };
  struct Task {
    bool wants(Wanted gradient) const { return (wanted & gradient) != 0; }
    StridedMatrix operator[](const ScratchMatrix& scratch) const { return scratch.at(at, thread); }

    const Operands& at;
    int thread;
    unsigned wanted;
    /// Whether the gradients of its keys and values have been begun.
    bool adds = false;
  };

  void differentiate_bias(const Operands& at) const {
    const int64_t tiles = ceil_div(p_.keys, tile_);
    const int64_t block = p_.bias_rows > 1
                              ? block_of_queries(p_.queries, parts_for(pool_, p_.bias_matrices * tiles))
                              : p_.queries;
    const int64_t blocks = ceil_div(p_.queries, block);
    pool_.run(p_.bias_matrices * blocks * tiles, [&](int64_t task, int thread) {
      const int64_t matrix = task / tiles / blocks;
      const Span queries = Span{0, p_.queries}.piece(task / tiles % blocks * block, block);
      const Span keys = Span{0, p_.keys}.piece(task % tiles * tile_, tile_);
      const Head first(p_, *math_, at, p_.head_under_bias(matrix, 0));
      clear_matrix(first.output(0, p_.dbias).from(queries.first, keys.first),
                   std::min(queries.count, p_.bias_rows), keys.count);
      for (int64_t repeat = 0; repeat < p_.heads / p_.bias_matrices; ++repeat)
        sweep({at, thread, of_bias}, p_.head_under_bias(matrix, repeat), queries, keys);
    });
  }

  void sweep(Task task, int64_t head_index, Span all_queries, Span all_keys) const {
    const Head head(p_, *math_, task.at, head_index);
    if (task.wants(of_keys) && !task.adds) {
      // No later block would begin these.
      const int64_t first =
          head.seen_by(all_queries.piece(all_queries.first, block_).end() - 1, all_keys).end();
      clear_matrix(head.output(1, p_.dkey).from(first), all_keys.end() - first, p_.width);
      clear_matrix(head.output(2, p_.dvalue).from(first), all_keys.end() - first, p_.value_width);
    }
    for (int64_t first = all_queries.first; first < all_queries.end(); first += block_, task.adds = true) {
      const Span queries = all_queries.piece(first, block_);
      const Span seen = head.seen_by(queries.end() - 1, all_keys);
      if (seen.count == 0) continue;
      load_queries(task, head, queries);
      for (int64_t key = seen.first; key < seen.end(); key += tile_)
        sweep_tile(task, head, queries, seen.piece(key, tile_));
      if (task.wants(of_queries))
        move_matrix(task[dqueries_], queries.count, p_.width, head.output(0, p_.dquery).from(first),
                    p_.scale);
    }
  }

  void load_queries(const Task& task, const Head& head, Span queries) const {
    const auto rows_of = [&](int input, const AttentionProblem::Strides& strides) {
      return head.input(input, strides).from(queries.first);
    };
    const StridedMatrix dy = task[dy_];
    move_matrix(rows_of(ops::Attention::query, p_.query), queries.count, p_.width, task[queries_],
                head.query_scale());
    move_matrix(rows_of(ops::AttentionGrad::dy, p_.dy), queries.count, p_.value_width, dy);
    if (task.wants(of_queries)) std::fill_n(task[dqueries_].data, queries.count * task[dqueries_].row, 0.0F);
    // The mean of the weights' gradients, under the weights.
    const StridedMatrix y = rows_of(ops::AttentionGrad::y, p_.y);
    for (int64_t i = 0; i < queries.count; ++i) {
      // Several sums, since one would wait for each addition.
      std::array<double, 4> sums{};
      int64_t c = 0;
      for (; y.column == 1 && c + 4 <= p_.value_width; c += 4) {
        for (int lane = 0; lane < 4; ++lane) sums[lane] += y[i][c + lane] * dy[i][c + lane];
      }
      for (; c < p_.value_width; ++c) sums[0] += y[i][c * y.column] * dy[i][c];
      means_.at(task.at, task.thread)[i] = static_cast<float>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
  }

  void sweep_tile(const Task& task, const Head& head, Span queries, Span keys) const {
    move_matrix(head.input(ops::Attention::key, p_.key).from(keys.first), keys.count, p_.width, task[keys_]);
    math_->transpose(task[keys_], keys.count, p_.width, task[keys_across_]);
    head.load_transposed(head.input(ops::Attention::value, p_.value), keys, p_.value_width,
                         task[values_across_]);
    const StridedMatrix dkeys = task[dkeys_];
    const StridedMatrix dvalues = task[dvalues_];
    if (task.wants(of_keys)) {
      std::fill_n(dkeys.data, keys.count * dkeys.row, 0.0F);
      std::fill_n(dvalues.data, keys.count * dvalues.row, 0.0F);
    }

    const StridedMatrix dscores = task[dscores_];
    for (int64_t i = 0; i < queries.count; i += strip_queries) {
      const Span strip = queries.piece(queries.first + i, strip_queries);
      const StripKeys attended = head.attended_by(strip, keys);
      const Span scored = attended.by_any;
      if (scored.count == 0) continue;
      differentiate_scores(task, head, i, strip, attended);
      if (task.wants(of_keys)) {
        math_->multiply({scored.count, p_.value_width, strip.count, task[weights_].transposed(),
                         task[dy_].from(i), dvalues, /*accumulate=*/true},
                        products_.at(task.at, task.thread));
        math_->multiply(
            {scored.count, p_.width, strip.count, dscores.transposed(), task[queries_].from(i), dkeys,
             /*accumulate=*/true},
            products_.at(task.at, task.thread));
      }
      if (task.wants(of_queries)) {
        math_->multiply({strip.count, p_.width, scored.count, dscores, task[keys_], task[dqueries_].from(i),
                         /*accumulate=*/true},
                        products_.at(task.at, task.thread));
      }
      if (task.wants(of_bias))
        add_to_bias(dscores, strip.count, scored.count,
                    head.output(0, p_.dbias).from(strip.first, keys.first));
    }

    if (!task.wants(of_keys)) return;
    move_matrix(dkeys, keys.count, p_.width, head.output(1, p_.dkey).from(keys.first), head.score_scale(),
                task.adds);
    move_matrix(dvalues, keys.count, p_.value_width, head.output(2, p_.dvalue).from(keys.first), 1,
                task.adds);
  }

  /// Makes the weights again, and the scores' gradients, for a strip that starts `offset` rows into its
  /// block.
  void differentiate_scores(const Task& task, const Head& head, int64_t offset, Span strip,
                            const StripKeys& attended) const {
    const Span scored = attended.by_any;
    const StridedMatrix weights = task[weights_];
    const StridedMatrix dscores = task[dscores_];
    math_->multiply(
        {strip.count, scored.count, p_.width, task[queries_].from(offset), task[keys_across_], weights},
        products_.at(task.at, task.thread));
    math_->multiply(
        {strip.count, scored.count, p_.value_width, task[dy_].from(offset), task[values_across_], dscores},
        products_.at(task.at, task.thread));
    const StridedMatrix statistics = head.input(ops::AttentionGrad::statistics, p_.statistics);
    const float* means = means_.at(task.at, task.thread) + offset;
    for (int64_t row = 0; row < strip.count; ++row) {
      const int64_t query = strip.first + row;
      const Span keys = attended.by_row(row);
      head.complete_scores(query, keys, weights[row]);
      head.drop(query, keys, dscores[row]);
      math_->differentiate(weights[row], dscores[row], keys.count, statistics[query][0],
                           p_.has_bias ? statistics[query][statistics.column] : 0, means[row]);
      if (task.wants(of_keys)) head.drop(query, keys, weights[row]);
      std::fill(weights[row] + keys.count, weights[row] + scored.count, 0.0F);
      std::fill(dscores[row] + keys.count, dscores[row] + scored.count, 0.0F);
    }
  }

  void add_to_bias(const StridedMatrix& dscores, int64_t rows, int64_t columns,
                   const StridedMatrix& dbias) const {
    // Rows that share a bias are added up first, which keeps the long sum short.
    if (p_.bias_rows == 1)
      move_matrix(dscores.from(1), rows - 1, columns, {dscores.data, 0, 1}, 1, /*add=*/true);
    move_matrix(dscores, std::min(rows, p_.bias_rows), columns, dbias, 1, /*add=*/true);
  }

  AttentionProblem p_;
  bool of_bias_;
  ThreadPool& pool_;
  std::shared_ptr<const TileMath> math_;
  int64_t block_, tile_;
  ScratchMatrix queries_, dy_, dqueries_, keys_, keys_across_, values_across_, dkeys_, dvalues_, weights_,
      dscores_;
  Scratch<float> means_, products_;
};

}  // namespace

std::optional<Kernel> tiled_attention(const Node& node, ThreadPool& pool,
                                      const std::shared_ptr<const TileMath>& math) {
  Workspace workspace;
  if (node.op.is<ops::Attention>()) {
    const AttentionForward forward(AttentionProblem::of(node), pool, math, workspace);
    return Kernel{"tiled attention", workspace.bytes(), forward};
  }
  const auto* op = node.op.as<ops::AttentionGrad>();
  if (op == nullptr) return std::nullopt;
  const AttentionBackward backward(AttentionProblem::of(node), op->of_bias, pool, math, workspace);
  return Kernel{"tiled attention", workspace.bytes(), backward};
}

}  // namespace plumb::cpu
