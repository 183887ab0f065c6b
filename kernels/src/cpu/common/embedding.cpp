#include "plumb/core/ops/embedding.h"

#include <functional>
#include <utility>

#include "cpu/common/common.h"
#include "cpu/common/kernels.h"
#include "cpu/common/total_of_parts.h"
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
        totals_(workspace.add_per_thread<double>(features_, threads)) {}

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

/// For a few ids with many tokens each. A task adds a range of the tokens into a table of its own, and so
/// reads rows in order, and mostly those that its thread has just made. The ranges follow from the shape
/// alone.
Kernel accumulate_in_tables(const Node& node, ThreadPool& pool) {
  constexpr int64_t most_tasks = 16;
  const int64_t tokens = node.inputs[0].shape.count();
  const int64_t features = node.outputs[0].shape[1];
  const int64_t values = node.outputs[0].shape.count();
  const int64_t share = round_up(ceil_div(tokens, most_tasks), most_float_terms);
  const int64_t tasks = ceil_div(tokens, share);
  Workspace workspace;
  const auto runs = workspace.add_per_thread<float>(values, pool.size());
  const auto totals = workspace.add<double>(values, tasks);
  const auto add_share = [=](const Operands& at, int64_t task, int thread) {
    float* const run = runs.at(at, thread);
    double* const total = totals.at(at, task);
    std::fill_n(total, values, 0.0);
    const int64_t end = std::min(tokens, (task + 1) * share);
    for (int64_t first = task * share; first < end; first += most_float_terms) {
      std::fill_n(run, values, 0.0F);
      for (int64_t token = first; token < std::min(end, first + most_float_terms); ++token) {
        float* const row = run + at.in<int64_t>(0)[token] * features;
        std::transform(row, row + features, at.in(1) + token * features, row, std::plus());
      }
      std::transform(total, total + values, run, total, std::plus());
    }
  };
  return workspace.kernel("scatter into tables", [=, &pool](const Operands& at) {
    pool.run(tasks, [&](int64_t task, int thread) { add_share(at, task, thread); });
    store_total_of_parts(pool, at, totals, tasks, values);
  });
}

Kernel accumulate(const Node& node, ThreadPool& pool) {
  // A table is cleared for each run of tokens, and must be much smaller than the run.
  if (node.outputs[0].shape[0] <= most_float_terms / 4 && node.inputs[0].shape.count() > 4 * most_float_terms)
    return accumulate_in_tables(node, pool);
  Workspace workspace;
  const RowScatter scatter(node, pool.size(), workspace);
  return workspace.kernel("scatter rows", [=, &pool](const Operands& at) { scatter(pool, at); });
}

}  // namespace

std::optional<Kernel> embedding_kernel(const Node& node, ThreadPool& pool) {
  if (node.op.as<ops::Embedding>()) return look_up(node, pool);
  if (node.op.as<ops::EmbeddingGrad>()) return accumulate(node, pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::common
