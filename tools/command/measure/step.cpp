#include <fmt/core.h>

#include "cli/outputs.h"
#include "commands.h"
#include "model/files_read.h"
#include "model/memory_budget.h"
#include "plumb/bench/exact_steps.h"
#include "plumb/models/build.h"
#include "plumb/models/saved_weights.h"

namespace plumb::cli {
namespace {

void load_or_name_model(const Module& model, const std::string& path) {
  try {
    load_weights(model, path);
  } catch (const InputError& error) {
    throw InputError(error.what() + SavedWeights::read(path).built_in_hint());
  }
}

}  // namespace

void step(const StepOptions& options, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = shared.open_device();
  const Workload workload = shared.workload(options.workload);
  check_output("--out", options.out,
               files_read(workload, {options.workload, options.batch, options.weights.value_or("")}));
  const Mode mode = options.eval ? Mode::eval : Mode::train;
  require_room_for(options.batch);
  const Batch batch = read_batch_file(options.batch, summarize(workload).format, mode);
  if (workload.graph && batch.lengths.defined())
    throw InputError(
        fmt::format("{}: the imported model takes no 'lengths', so leave it out", options.batch));
  if (shared.batch_size && *shared.batch_size != batch.rows()) {
    throw InputError(
        fmt::format("--batch-size is {}, but {} has {} rows; leave it out, since the file decides",
                    *shared.batch_size, options.batch, batch.rows()));
  }
  if (options.weights) require_room_for(*options.weights);
  // Training returns the gradients from the step, and then keeps them and the weights to write.
  const MemoryBudget budget(
      *device, workload, shared.precision,
      {.mode = mode, .rows = batch.rows(), .batches = 0, .weight_copies = options.eval ? 0 : 3});
  const Layer model = build_model(workload, options.seed);
  if (options.weights) load_or_name_model(model, *options.weights);

  TensorFile results;
  if (options.eval) {
    store_weights_for(shared.precision, model);
    EvaluationStep forward = evaluation_step(device, workload, model, shared.precision);
    budget.check_evaluation(model);
    results.tensors["output"] = forward(batch)[EvaluationStep::output];
  } else {
    TrainingStep training = training_step(device, workload, model, options.steps, shared.precision);
    budget.check(training);
    results.tensors = take_exact_steps(training, batch, options.steps);
  }
  write_tensor_file(options.out, results);
}

}  // namespace plumb::cli
