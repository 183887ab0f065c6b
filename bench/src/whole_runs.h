#pragma once

#include <filesystem>
#include <optional>

#include "ordered_batches.h"
#include "plumb/models/workload.h"
#include "plumb/optim/fit.h"

namespace plumb {

/// A data set that a runner holds, and the run on it that is under way.
class WholeRuns {
 public:
  /// The test part is scored in batches of `test_rows`.
  WholeRuns(std::shared_ptr<Device> device, Precision precision, Workload workload,
            const std::filesystem::path& train, const std::filesystem::path& test, int64_t test_rows);

  /// Starts a run with a new optimiser. Every batch shape that an earlier run met is compiled now.
  void begin(const std::filesystem::path& weights, uint64_t seed);
  /// Steps through an order file's batches, and returns their samples' mean loss.
  double train(const std::filesystem::path& order);
  Evaluation score();

 private:
  struct Steps {
    TrainingStep training;
    EvaluationStep evaluation;
  };
  Steps& steps();

  std::shared_ptr<Device> device_;
  Precision precision_;
  Workload workload_;
  OrderedBatches train_, test_;
  std::optional<Steps> steps_;
};

}  // namespace plumb
