#include "feed.h"

#include "interruption.h"

namespace plumb::cli {

Feed::Feed(const TrainingTask& task, uint64_t seed, EvaluationStep forward,
           const std::shared_ptr<Device>& device)
    : data_(task.data()),
      batch_(task.workload().batch),
      seed_(seed),
      forward_(std::move(forward)),
      train_(data_.train ? training_batches(data_.train, batch_, seed)
                         : synthetic_batches(summarize(task.workload()).format, batch_, seed, device)) {}

void Feed::place(const Placement& placement) {
  if (data_.train) train_ = training_batches(data_.train, batch_, seed_, placement);
  if (data_.validation) validation_ = evaluation_batches(data_.validation, batch_, placement);
  if (data_.test) test_ = evaluation_batches(data_.test, batch_, placement);
}

void Feed::score(EpochRecord& epoch) {
  const auto scores_on = [&](Batches& part) {
    return Scores::of(evaluate(forward_, part, {.should_stop = was_interrupted}), data_.encoding);
  };
  if (validation_) epoch.validation = scores_on(*validation_);
  if (test_) epoch.test = scores_on(*test_);
}

}  // namespace plumb::cli
