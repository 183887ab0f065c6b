#include "rank_steps.h"

#include "plumb/bench/exact_steps.h"

namespace plumb {
namespace {

constexpr ParallelOptions as_in_pytorch{.batch_norm = NormStatistics::local};

}  // namespace

Batch RankSteps::Listed::get_rows(int64_t epoch, int64_t index, int64_t first, int64_t rows) {
  const Batch& whole = batches_[index];
  if (rows == whole.rows()) return whole;
  const auto [part, is_new] = parts_.try_emplace({index, first, rows});
  if (!is_new) return part->second;
  part->second = Batches::get_rows(epoch, index, first, rows);
  for (const Tensor& tensor : step_inputs(part->second)) {
    if (tensor.defined()) tensor.storage()->move_to(memory_);
  }
  return part->second;
}

RankSteps::RankSteps(const Team& team, TrainingStep& step, const std::vector<Batch>& batches)
    : ranks_(team, step, as_in_pytorch),
      shared_(batches, 1, step.device().memory()),
      repeated_(batches, team.size(), step.device().memory()) {}

const Tensor& RankSteps::train(int64_t index) {
  ranks_.take(shared_, 0, index);
  return ranks_.results()[TrainingStep::loss];
}

TensorMap RankSteps::exact_steps(int64_t steps) {
  TrainingStep detailed_step = ranks_.step().with_details();
  DataParallel detailed(ranks_.team(), detailed_step, as_in_pytorch);
  const auto take = [&](bool details) -> const Tensors& {
    DataParallel& ranks = details ? detailed : ranks_;
    ranks.take(repeated_, 0, 0);
    return ranks.results();
  };
  return take_exact_steps(detailed_step, take, steps);
}

}  // namespace plumb
