#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "plumb/models/workload.h"
#include "rank_steps.h"

namespace plumb {

/// What a runner has loaded: a model and its optimiser, with the batches on the device. Nothing is planned
/// until it is first run.
class Session {
 public:
  Session(const Team& team, const std::shared_ptr<Device>& device, Precision precision,
          const Workload& workload, const std::filesystem::path& weights,
          const std::vector<std::string>& batches);

  const Workload& workload() const { return workload_; }
  double step_flops() const { return training_.flops(batches_[0]); }
  int64_t skipped_steps() const { return training_.optimizer().loss_scale().skipped_steps; }
  /// In float32.
  TensorMap weights() const;

  /// Enqueues a training step on the next batch of the cycle, and returns its loss.
  const Tensor& train();
  /// Takes that many training steps as train() does, and gives each kernel's mean time.
  std::vector<KernelTime> profile(int64_t steps);
  /// How many values each trained parameter has.
  std::map<std::string, int64_t> trained_counts() const;
  /// take_exact_steps() on the first batch.
  TensorMap exact_steps(int64_t steps);
  /// One step of the optimiser alone. The file has a gradient under each parameter's name.
  void update(const std::filesystem::path& gradients);
  /// The first rows of the first batch, on the device and with no target unless the output needs it.
  Batch first_rows(int64_t rows) const;
  /// Enqueues a forward pass in evaluation mode, and returns its output.
  const Tensor& predict(const Batch& batch) { return evaluation_(batch)[EvaluationStep::output]; }

 private:
  Workload workload_;
  Layer model_;
  std::vector<Batch> batches_;
  size_t next_batch_ = 0;
  TrainingStep training_;
  EvaluationStep evaluation_;
  Step update_;
  std::optional<RankSteps> ranks_;
};

}  // namespace plumb
