#pragma once

#include "plumb/distributed/team.h"
#include "train/history.h"
#include "train/training_task.h"

namespace plumb::cli {

/// The batches of each part of a task's data, and the step that scores the parts that are not trained on.
class DataLoaders {
 public:
  DataLoaders(const TrainingTask& task, uint64_t seed, EvaluationStep forward,
              const std::shared_ptr<Device>& device, const Team& team);

  /// Until place() replaces them, they are made on the host.
  Batches& train() const { return *train_; }
  /// Call it before score(). It is apart since only the step's plan tells whether the data fits on the
  /// device.
  void place(const Placement& placement);
  /// Fills in the validation and test scores. It stops short once was_interrupted().
  void score(EpochRecord& epoch);

 private:
  const Workload& workload_;
  const Data& data_;
  const Team& team_;
  int64_t batch_;
  uint64_t seed_;
  EvaluationStep forward_;
  std::unique_ptr<Batches> train_, validation_, test_;
};

}  // namespace plumb::cli
