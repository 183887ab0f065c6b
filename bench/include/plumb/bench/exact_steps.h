#pragma once

#include <filesystem>

#include "plumb/core/tensor_file.h"
#include "plumb/models/workload_batches.h"
#include "plumb/optim/steps.h"

// Steps on tensors from files, for checking Plumb against anything else.

namespace plumb {

/// Overwrites the model's weights with the file's, and returns the file's metadata.
Metadata load_weights(const Module& model, const std::filesystem::path& path);

/// What the model calls each of the optimiser's parameters.
std::vector<std::string> trained_names(const TrainingStep& step);

/// Trains on one batch. Returns, in float32, `output` and `grad.NAME` of the first step, `loss` with a value
/// for each step, and each weight and buffer after the last one. A parameter that the loss does not depend on
/// has no gradient.
TensorMap take_exact_steps(TrainingStep& step, const Batch& batch, int64_t steps);
/// The same, where `take(details)` takes `step`, with or without TrainingStep::with_details().
TensorMap take_exact_steps(const TrainingStep& step, const std::function<const Tensors&(bool details)>& take,
                           int64_t steps);

}  // namespace plumb
