#pragma once

#include <filesystem>

#include "plumb/core/tensor_file.h"
#include "plumb/optim/steps.h"

// Steps on tensors from files, for checking Plumb against anything else.

namespace plumb {

/// Reads `input`, `target` (optional in Mode::eval) and the optional `lengths`. Throws InputError, naming the
/// file and the tensor, for any other tensor, a wrong shape or type, or a token, label or length out of
/// range.
Batch read_batch_file(const std::filesystem::path& path, const SampleFormat& format, Mode mode);

/// Overwrites the model's weights with the file's, and returns the file's metadata.
Metadata load_weights(const Module& model, const std::filesystem::path& path);

/// Trains on one batch. Returns, in float32, `output` and `grad.NAME` of the first step, `loss` with a value
/// for each step, and each weight and buffer after the last one.
TensorMap take_exact_steps(TrainingStep& step, const Batch& batch, int64_t steps);
/// The same, where `take(details)` takes a step on `model`, with or without TrainingStep::with_details().
TensorMap take_exact_steps(const Module& model, const std::function<const Tensors&(bool details)>& take,
                           int64_t steps);

}  // namespace plumb
