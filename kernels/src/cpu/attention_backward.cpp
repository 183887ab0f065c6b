#include "cpu/attention_tiles.h"

namespace plumb::cpu::tiled {
namespace {

class AttentionBackward {
 public:
  AttentionBackward(Pass pass, bool is_of_bias, ThreadPool& pool, Workspace& workspace)
      : p_(std::move(pass)),
        of_bias_(is_of_bias),
        pool_(pool),
        block_(backward_block(p_)),
        tile_(std::min(p_.keys, tile_keys)),
        queries_(workspace, block_, p_.width, pool.size()),
        dy_(workspace, block_, p_.value_width, pool.size()),
        dqueries_(workspace, block_, std::max(p_.width, p_.value_width), pool.size()),
        keys_(workspace, tile_, p_.width, pool.size()),
        keys_across_(workspace, p_.width, tile_, pool.size()),
        values_across_(workspace, p_.value_width, tile_, pool.size()),
        dkeys_(workspace, tile_, p_.width, pool.size()),
        dvalues_(workspace, tile_, p_.value_width, pool.size()),
        weights_(workspace, std::min(block_, strip_queries), tile_, pool.size()),
        dscores_(workspace, std::min(block_, strip_queries), tile_, pool.size()),
        means_(workspace.add_per_thread(block_, pool.size())),
        products_(workspace.add_per_thread(p_.math->scratch_floats(), pool.size())) {}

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
      const Head first(p_, at, p_.head_under_bias(matrix, 0));
      const StridedMatrix dbias = first.output(0, p_.dbias).from(queries.first, keys.first);
      for (int64_t row = 0; row < std::min(queries.count, p_.bias_rows); ++row)
        std::fill_n(dbias[row], keys.count, 0.0F);
      for (int64_t repeat = 0; repeat < p_.heads / p_.bias_matrices; ++repeat)
        sweep({at, thread, of_bias}, p_.head_under_bias(matrix, repeat), queries, keys);
    });
  }

  void sweep(Task task, int64_t head_index, Span all_queries, Span all_keys) const {
    const Head head(p_, task.at, head_index);
    if (task.wants(of_keys) && !task.adds) {
      // No later block would begin these.
      const int64_t first =
          head.seen_by(all_queries.piece(all_queries.first, block_).end() - 1, all_keys).end();
      clear_rows(head.output_rows(1, p_.dkey).from(first), all_keys.end() - first);
      clear_rows(head.output_rows(2, p_.dvalue).from(first), all_keys.end() - first);
    }
    for (int64_t first = all_queries.first; first < all_queries.end(); first += block_, task.adds = true) {
      const Span queries = all_queries.piece(first, block_);
      const Span seen = head.seen_by(queries.end() - 1, all_keys);
      if (seen.count == 0) continue;
      load_queries(task, head, queries);
      for (int64_t key = seen.first; key < seen.end(); key += tile_)
        sweep_tile(task, head, queries, seen.piece(key, tile_));
      if (!task.wants(of_queries)) continue;
      scale_rows(task[dqueries_], queries.count, p_.width, p_.scale);
      p_.math->store(task[dqueries_], queries.count, head.output_rows(0, p_.dquery).from(first),
                     /*add=*/false);
    }
  }

  void load_queries(const Task& task, const Head& head, Span queries) const {
    const auto rows_of = [&](int input, const AttentionProblem::Strides& strides) {
      return head.input_rows(input, strides).from(queries.first);
    };
    const StridedMatrix dy = task[dy_];
    p_.math->load(rows_of(ops::Attention::query, p_.query), queries.count, task[queries_]);
    scale_rows(task[queries_], queries.count, p_.width, head.query_scale());
    p_.math->load(rows_of(ops::AttentionGrad::dy, p_.dy), queries.count, dy);
    // The mean of the weights' gradients, under the weights.
    const StridedMatrix y =
        p_.read(rows_of(ops::AttentionGrad::y, p_.y), queries.count, /*spare=*/task[dqueries_]);
    for (int64_t i = 0; i < queries.count; ++i) {
      // Several sums, since one would wait for each addition.
      std::array<double, 4> sums{};
      int64_t c = 0;
      for (; c + 4 <= p_.value_width; c += 4) {
        for (int lane = 0; lane < 4; ++lane) sums[lane] += y[i][c + lane] * dy[i][c + lane];
      }
      for (; c < p_.value_width; ++c) sums[0] += y[i][c] * dy[i][c];
      means_.at(task.at, task.thread)[i] = static_cast<float>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    if (task.wants(of_queries)) std::fill_n(task[dqueries_].data, queries.count * task[dqueries_].row, 0.0F);
  }

  void sweep_tile(const Task& task, const Head& head, Span queries, Span keys) const {
    const StridedMatrix dkeys = task[dkeys_];
    const StridedMatrix dvalues = task[dvalues_];
    p_.math->load(head.input_rows(ops::Attention::key, p_.key).from(keys.first), keys.count, task[keys_]);
    p_.math->transpose(task[keys_], keys.count, p_.width, task[keys_across_]);
    const StoredRows values = head.input_rows(ops::Attention::value, p_.value).from(keys.first);
    p_.math->transpose(p_.read(values, keys.count, /*spare=*/dvalues), keys.count, p_.value_width,
                       task[values_across_]);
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
        p_.math->multiply({scored.count, p_.value_width, strip.count, task[weights_].transposed(),
                           task[dy_].from(i), dvalues, /*accumulate=*/true},
                          products_.at(task.at, task.thread));
        p_.math->multiply(
            {scored.count, p_.width, strip.count, dscores.transposed(), task[queries_].from(i), dkeys,
             /*accumulate=*/true},
            products_.at(task.at, task.thread));
      }
      if (task.wants(of_queries)) {
        p_.math->multiply({strip.count, p_.width, scored.count, dscores, task[keys_], task[dqueries_].from(i),
                           /*accumulate=*/true},
                          products_.at(task.at, task.thread));
      }
      if (task.wants(of_bias))
        add_to_bias(dscores, strip.count, scored.count,
                    head.output(0, p_.dbias).from(strip.first, keys.first));
    }

    if (!task.wants(of_keys)) return;
    scale_rows(dkeys, keys.count, p_.width, head.score_scale());
    p_.math->store(dkeys, keys.count, head.output_rows(1, p_.dkey).from(keys.first), task.adds);
    p_.math->store(dvalues, keys.count, head.output_rows(2, p_.dvalue).from(keys.first), task.adds);
  }

  /// Makes the weights again, and the scores' gradients, for a strip that starts `offset` rows into its
  /// block.
  void differentiate_scores(const Task& task, const Head& head, int64_t offset, Span strip,
                            const StripKeys& attended) const {
    const Span scored = attended.by_any;
    const StridedMatrix weights = task[weights_];
    const StridedMatrix dscores = task[dscores_];
    p_.math->multiply(
        {strip.count, scored.count, p_.width, task[queries_].from(offset), task[keys_across_], weights},
        products_.at(task.at, task.thread));
    p_.math->multiply(
        {strip.count, scored.count, p_.value_width, task[dy_].from(offset), task[values_across_], dscores},
        products_.at(task.at, task.thread));
    const StridedMatrix statistics = head.input(ops::AttentionGrad::statistics, p_.statistics);
    const float* means = means_.at(task.at, task.thread) + offset;
    for (int64_t row = 0; row < strip.count; ++row) {
      const int64_t query = strip.first + row;
      const Span keys = attended.by_row(row);
      head.complete_scores(query, keys, weights[row]);
      head.drop(query, keys, dscores[row]);
      p_.math->differentiate(weights[row], dscores[row], keys.count, statistics[query][0],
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

  Pass p_;
  bool of_bias_;
  ThreadPool& pool_;
  int64_t block_, tile_;
  /// Before they are summed in, `dqueries_` may hold the result, and `dvalues_` the values.
  ScratchMatrix queries_, dy_, dqueries_, keys_, keys_across_, values_across_, dkeys_, dvalues_, weights_,
      dscores_;
  Scratch<float> means_, products_;
};

}  // namespace

Kernel backward(const Node& node, ThreadPool& pool, const std::shared_ptr<const TileMath>& math) {
  Workspace workspace;
  const AttentionBackward pass({node, math}, node.op.as<ops::AttentionGrad>()->of_bias, pool, workspace);
  return workspace.kernel("tiled attention", pass);
}

}  // namespace plumb::cpu::tiled
