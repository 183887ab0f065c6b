#include "train/data_loaders.h"

#include "plumb/distributed/data_parallel.h"
#include "plumb/models/imported.h"
#include "plumb/models/workload_batches.h"
#include "train/interruption.h"

namespace plumb::cli {

DataLoaders::DataLoaders(const TrainingTask& task, uint64_t seed, EvaluationStep forward,
                         const std::shared_ptr<Device>& device, const Team& team)
    : workload_(task.workload()),
      data_(task.data()),
      team_(team),
      batch_(task.workload().batch),
      seed_(seed),
      forward_(std::move(forward)),
      // A rank takes its rows of a synthetic batch on the host.
      train_(data_.train ? training_batches(data_.train, batch_, seed)
                         : synthetic_batches(task.workload(), seed, team.is_launched() ? nullptr : device)) {
  require_rows(workload_, *train_, "training");
  if (!workload_.graph || !team.is_launched()) return;
  // A share has two rows or more, and is also traced with one more, to see how the rows are mixed.
  if (!workload_.graph->takes_rows(2) || !workload_.graph->takes_rows(batch_ + 2))
    throw InputError(
        "ranks divide each batch, so they need a model that was imported for any number of rows");
}

void DataLoaders::place(const Placement& placement) {
  if (data_.train) train_ = training_batches(data_.train, batch_, seed_, placement);
  // Each is scored by one rank, which may have no room for a whole batch.
  const int64_t rows = ceil_div(batch_, team_.size());
  if (data_.validation) validation_ = evaluation_batches(data_.validation, rows, placement);
  if (data_.test) test_ = evaluation_batches(data_.test, rows, placement);
  if (validation_) require_rows(workload_, *validation_, "validation");
  if (test_) require_rows(workload_, *test_, "test");
}

void DataLoaders::score(EpochRecord& epoch) {
  const auto scores_on = [&](Batches& part) {
    return Scores::of(evaluate(team_, forward_, part, was_interrupted), data_.encoding, workload_);
  };
  if (validation_) epoch.validation = scores_on(*validation_);
  if (test_) epoch.test = scores_on(*test_);
}

}  // namespace plumb::cli
