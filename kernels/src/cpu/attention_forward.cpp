#include "cpu/attention_tiles.h"

namespace plumb::cpu::tiled {
namespace {

class AttentionForward {
 public:
  AttentionForward(Pass pass, ThreadPool& pool, Workspace& workspace)
      : p_(std::move(pass)),
        pool_(pool),
        block_(block_of_queries(p_.queries, parts_for(pool, p_.heads))),
        blocks_(p_.heads * ceil_div(p_.queries, block_)),
        tile_(std::min(p_.keys, tile_keys)),
        splits_(std::min(parts_for(pool, blocks_), ceil_div(p_.keys, tile_))),
        queries_(workspace, block_, p_.width, pool.size()),
        keys_(workspace, p_.width, tile_, pool.size()),
        values_(workspace, tile_, std::max(p_.width, p_.value_width), pool.size()),
        scores_(workspace, std::min(block_, strip_queries), tile_, pool.size()),
        sums_(splits_ > 1 ? ScratchMatrix::for_parts(workspace, block_, p_.value_width + 2, blocks_ * splits_)
                          : ScratchMatrix(workspace, block_, p_.value_width + 2, pool.size())),
        products_(workspace.add_per_thread(p_.math->scratch_floats(), pool.size())) {}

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
      if (largest() != hidden_score) scale_values(values, width + 1, std::exp(largest() - score));
      largest() = score;
    }

    float* values;
    int64_t width;
  };

  Head head_of(const Operands& at, int64_t block) const { return {p_, at, block / (blocks_ / p_.heads)}; }
  Span queries_of(int64_t block) const {
    return Span{0, p_.queries}.piece(block % (blocks_ / p_.heads) * block_, block_);
  }

  void attend(const Operands& at, int64_t block, int64_t split, int thread, const StridedMatrix& sums) const {
    const Head head = head_of(at, block);
    const Span queries = queries_of(block);
    p_.math->load(head.input_rows(ops::Attention::query, p_.query).from(queries.first), queries.count,
                  queries_.at(at, thread));
    scale_rows(queries_.at(at, thread), queries.count, p_.width, head.query_scale());
    for (int64_t i = 0; i < queries.count; ++i) {
      std::fill_n(sums[i], p_.value_width + 1, 0.0F);
      RunningSums{sums[i], p_.value_width}.largest() = hidden_score;
    }

    const int64_t seen = head.seen_by(queries.end() - 1, {0, p_.keys}).count;
    const Span own = Span{0, seen * (split + 1) / splits_}.piece(seen * split / splits_, seen);
    for (int64_t first = own.first; first < own.end(); first += tile_) {
      const Span keys = own.piece(first, tile_);
      const StridedMatrix values = values_.at(at, thread);
      const StoredRows stored_keys = head.input_rows(ops::Attention::key, p_.key).from(first);
      p_.math->transpose(p_.read(stored_keys, keys.count, /*spare=*/values), keys.count, p_.width,
                         keys_.at(at, thread));
      p_.math->load(head.input_rows(ops::Attention::value, p_.value).from(first), keys.count, values);
      for (int64_t i = 0; i < queries.count; i += strip_queries) {
        const Span strip = queries.piece(queries.first + i, strip_queries);
        const StripKeys attended = head.attended_by(strip, keys);
        const Span scored = attended.by_any;
        if (scored.count == 0) continue;
        const StridedMatrix scores = scores_.at(at, thread);
        p_.math->multiply({strip.count, scored.count, p_.width, queries_.at(at, thread).from(i),
                           keys_.at(at, thread), scores},
                          products_.at(at, thread));
        for (int64_t row = 0; row < strip.count; ++row)
          weigh(head, strip.first + row, attended.by_row(row), scored.count, scores[row],
                {sums[i + row], p_.value_width});
        p_.math->multiply({strip.count, p_.value_width, scored.count, scores, values, sums.from(i),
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
    sums.allow_for(p_.math->largest(scores, keys.count));
    sums.total() += p_.math->exponentiate(scores, keys.count, sums.shift());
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
    const StridedMatrix statistics = head.output(1, p_.statistics).from(queries.first);
    for (int64_t i = 0; i < queries.count; ++i) {
      const RunningSums sums{all[i], p_.value_width};
      const bool has_key = sums.total() != 0;
      has_key ? scale_values(all[i], p_.value_width, 1 / sums.total())
              : std::fill(all[i], all[i] + p_.value_width, 0.0F);
      const float rest = has_key ? std::log(sums.total()) : 0;
      statistics[i][0] = p_.has_bias ? sums.shift() : sums.shift() + rest;
      if (p_.has_bias) statistics[i][statistics.column] = rest;
    }
    p_.math->store(all, queries.count, head.output_rows(0, p_.y).from(queries.first), /*add=*/false);
  }

  Pass p_;
  ThreadPool& pool_;
  int64_t block_, blocks_, tile_;
  /// With few queries, several tasks share the keys that a block sees.
  int64_t splits_;
  /// Keys may pass through `values_` on their way to be transposed.
  ScratchMatrix queries_, keys_, values_, scores_, sums_;
  Scratch<float> products_;
};

}  // namespace

Kernel forward(const Node& node, ThreadPool& pool, const std::shared_ptr<const TileMath>& math) {
  Workspace workspace;
  const AttentionForward pass({node, math}, pool, workspace);
  return workspace.kernel("tiled attention", pass);
}

}  // namespace plumb::cpu::tiled
