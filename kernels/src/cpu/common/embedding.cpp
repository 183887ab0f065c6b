#include "plumb/core/ops/embedding.h"

#include <utility>

#include "cpu/common/common.h"
#include "cpu/common/kernels.h"
#include "workspace.h"

namespace plumb::cpu::common {
namespace {

Kernel look_up(const Node& node, ThreadPool& pool) {
  const int64_t tokens = node.inputs[0].shape.count();
  const int64_t features = node.inputs[1].shape[1];
  return {"gather rows", 0, [=, &pool](const Operands& at) {
            const auto* ids = at.in<int64_t>(0);
            pool.for_ranges(tokens, grain_for(features), [&](int64_t begin, int64_t end) {
              for (int64_t token = begin; token < end; ++token) {
                std::copy_n(at.in(1) + ids[token] * features, features, at.out() + token * features);
              }
            });
          }};
}

/// Each task owns a range of the vocabulary and adds each id's tokens in order, which needs no atomics.
class RowScatter {
 public:
  RowScatter(const Node& node, int threads, Workspace& workspace)
      : tokens_(node.inputs[0].shape.count()),
        vocabulary_(node.outputs[0].shape[0]),
        features_(node.outputs[0].shape[1]),
        share_(share_of_a_task(threads)),
        first_(workspace.add<int64_t>(share_ + 1, threads)),
        next_(workspace.add<int64_t>(tokens_, threads)),
        totals_(workspace.add<double>(features_, threads)) {}

  void operator()(ThreadPool& pool, const Operands& at) const {
    pool.run(ceil_div(vocabulary_, share_), [&](int64_t task, int thread) {
      const int64_t begin = task * share_;
      const int64_t end = std::min(vocabulary_, begin + share_);
      const auto* ids = at.in<int64_t>(0);
      int64_t* const first = first_.at(at, thread);
      int64_t* const next = next_.at(at, thread);
      std::fill_n(first, share_ + 1, none);
      for (int64_t token = tokens_; token-- > 0;) {
        // Other tasks' tokens go to one more list, since a branch would be unpredictable.
        const uint64_t list = std::min<uint64_t>(ids[token] - begin, share_);
        next[token] = std::exchange(first[list], token);
      }
      std::fill(at.out() + begin * features_, at.out() + end * features_, 0.0F);
      for (int64_t id = begin; id < end; ++id)
        add_all(at.in(1), next, first[id - begin], at.out() + id * features_, totals_.at(at, thread));
    });
  }

 private:
  static constexpr int64_t none = -1;

  /// Every task reads all the ids, so there are several to a thread only where the rows outweigh that.
  int64_t share_of_a_task(int threads) const {
    constexpr int64_t wide_row = 64;
    const int64_t tasks = int64_t{threads} * (features_ >= wide_row ? ThreadPool::tasks_per_thread : 1);
    const int64_t least = grain_for(features_ * (1 + tokens_ / vocabulary_));
    return std::min(vocabulary_, std::max(least, ceil_div(vocabulary_, tasks)));
  }

  /// Runs of tokens are summed in float32, and the runs in float64.
  void add_all(const float* dy, const int64_t* next, int64_t token, float* row, double* totals) const {
    token = add_run(dy, next, token, row);
    if (token == none) return;
    std::copy_n(row, features_, totals);
    while (token != none) {
      std::fill_n(row, features_, 0.0F);
      token = add_run(dy, next, token, row);
      for (int64_t i = 0; i < features_; ++i) totals[i] += row[i];
    }
    for (int64_t i = 0; i < features_; ++i) row[i] = static_cast<float>(totals[i]);
  }

  /// Returns the token that follows the run.
  int64_t add_run(const float* dy, const int64_t* next, int64_t token, float* row) const {
    for (int64_t added = 0; token != none && added < most_float_terms; ++added, token = next[token]) {
      for (int64_t i = 0; i < features_; ++i) row[i] += dy[token * features_ + i];
    }
    return token;
  }

  int64_t tokens_, vocabulary_, features_, share_;
  /// The tokens of each id, as a list: the first by id, and the next by token. Each thread has its
  /// own, since in shared ones they would all write the same cache lines.
  Scratch<int64_t> first_, next_;
  Scratch<double> totals_;
};

Kernel accumulate(const Node& node, ThreadPool& pool) {
  Workspace workspace;
  const RowScatter scatter(node, pool.size(), workspace);
  return {"scatter rows", workspace.bytes(), [=, &pool](const Operands& at) { scatter(pool, at); }};
}

}  // namespace

std::optional<Kernel> embedding_kernel(const Node& node, ThreadPool& pool) {
  if (node.op.as<ops::Embedding>()) return look_up(node, pool);
  if (node.op.as<ops::EmbeddingGrad>()) return accumulate(node, pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::common
