#include "whole_runs.h"

#include "plumb/bench/exact_steps.h"
#include "plumb/models/build.h"

namespace plumb {
namespace {

Batch read_set(const std::filesystem::path& path, const Workload& workload) {
  return read_batch_file(path, summarize(workload).format, Mode::train);
}

/// A step is bound, and on a GPU recorded, only as it first runs. So this runs it and undoes what it changed.
void rehearse(Step& step, const Batch& batch) {
  std::vector<std::pair<Tensor, Tensor>> saved;
  for (const State& state : step.plan(step_inputs(batch)).graph.states)
    saved.emplace_back(state.tensor, state.tensor.clone());
  step.run(step_inputs(batch));
  for (const auto& [tensor, values] : saved) tensor.copy_from(values);
}

}  // namespace

WholeRuns::WholeRuns(std::shared_ptr<Device> device, Precision precision, Workload workload,
                     const std::filesystem::path& train, const std::filesystem::path& test, int64_t test_rows)
    : device_(std::move(device)),
      precision_(precision),
      workload_(std::move(workload)),
      train_(read_set(train, workload_), workload_.batch),
      test_(read_set(test, workload_), test_rows) {}

void WholeRuns::begin(const std::filesystem::path& weights, uint64_t seed) {
  steps_.reset();
  const Layer model = build_model(workload_, seed);
  load_weights(model, weights);
  // The protocol has every schedule state its own length, so the run's does not matter.
  steps_ = Steps{training_step(device_, workload_, model, /*run_steps=*/1, precision_),
                 evaluation_step(device_, workload_, model, precision_)};
  for (const auto& [rows, batch] : train_.shapes_seen()) rehearse(steps().training, batch);
  for (const auto& [rows, batch] : test_.shapes_seen()) rehearse(steps().evaluation, batch);
  device_->synchronize();
}

double WholeRuns::train(const std::filesystem::path& order) {
  TrainingStep& step = steps().training;
  train_.read_order(order);
  step.reset_loss_sum();
  for (int64_t index = 0; index < train_.count(); ++index) step(train_.get(0, index));
  return step.loss_sum() / static_cast<double>(train_.samples() - step.skipped_samples());
}

Evaluation WholeRuns::score() { return evaluate(steps().evaluation, test_); }

WholeRuns::Steps& WholeRuns::steps() {
  if (!steps_) throw InputError("no run is under way; send 'begin' first");
  return *steps_;
}

}  // namespace plumb
