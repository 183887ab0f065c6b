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
        share_(std::max(grain_for(features_),
                        ceil_div(vocabulary_, int64_t{threads} * ThreadPool::tasks_per_thread))),
        first_(workspace.add<int64_t>(vocabulary_)),
        next_(workspace.add<int64_t>(tokens_)),
        totals_(workspace.add<double>(features_, threads)) {}

  void operator()(ThreadPool& pool, const Operands& at) const {
    pool.run(ceil_div(vocabulary_, share_), [&](int64_t task, int thread) {
      const int64_t begin = task * share_;
      const int64_t end = std::min(vocabulary_, begin + share_);
      const auto* ids = at.in<int64_t>(0);
      int64_t* const first = first_.at(at);
      std::fill(first + begin, first + end, none);
      for (int64_t token = tokens_; token-- > 0;) {
        if (ids[token] >= begin && ids[token] < end)
          next_.at(at)[token] = std::exchange(first[ids[token]], token);
      }
      std::fill(at.out() + begin * features_, at.out() + end * features_, 0.0F);
      for (int64_t id = begin; id < end; ++id)
        add_all(at, first[id], at.out() + id * features_, totals_.at(at, thread));
    });
  }

 private:
  static constexpr int64_t none = -1;

  /// Runs of tokens are summed in float32, and the runs in float64.
  void add_all(const Operands& at, int64_t token, float* row, double* totals) const {
    token = add_run(at, token, row);
    if (token == none) return;
    std::copy_n(row, features_, totals);
    while (token != none) {
      std::fill_n(row, features_, 0.0F);
      token = add_run(at, token, row);
      for (int64_t i = 0; i < features_; ++i) totals[i] += row[i];
    }
    for (int64_t i = 0; i < features_; ++i) row[i] = static_cast<float>(totals[i]);
  }

  /// Returns the token that follows the run.
  int64_t add_run(const Operands& at, int64_t token, float* row) const {
    for (int64_t added = 0; token != none && added < most_float_terms; ++added, token = next_.at(at)[token]) {
      const float* dy = at.in(1) + token * features_;
      for (int64_t i = 0; i < features_; ++i) row[i] += dy[i];
    }
    return token;
  }

  int64_t tokens_, vocabulary_, features_, share_;
  /// The tokens of each id, as a list: the first by id, and the next by token.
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
