#pragma once

#include <memory>

#include "plumb/layers/containers.h"
#include "plumb/models/workload.h"
#include "plumb/optim/steps.h"

namespace plumb {

/// The workload's model with new weights, or an imported one with its imported weights. The parts in `freeze`
/// are frozen. Throws what summarize() throws, before making any weight.
///
/// The k-th dropout layer, depth first and from 0, draws from make_generator(random_at(seed, k)). The weights
/// come from another stream of the same seed.
Sequential build_model(const Workload& workload, uint64_t seed);

/// In bf16 and fp16 it rounds the model's parameters to that type, for good. Otherwise it does nothing.
void store_weights_for(Precision precision, const Layer& model);

/// The step that trains `model` with the workload's loss and a new optimiser. `run_steps` is the length of
/// the run, for a schedule that has no total_steps of its own. It calls store_weights_for().
TrainingStep training_step(std::shared_ptr<Device> device, const Workload& workload, const Layer& model,
                           int64_t run_steps, Precision precision = Precision::fp32);

/// It leaves the model as it is. In a 16-bit precision, products round copies of float32 weights.
EvaluationStep evaluation_step(std::shared_ptr<Device> device, const Workload& workload, const Layer& model,
                               Precision precision = Precision::fp32);

}  // namespace plumb
