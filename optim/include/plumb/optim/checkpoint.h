#pragma once

#include <filesystem>

#include "plumb/kernels/devices.h"
#include "plumb/optim/fit.h"

namespace plumb {

/// All that a run needs to go on as if it had never stopped. docs/runs.md gives the file's format.
struct Checkpoint {
  /// It shares the step's tensors, so write it before the next step.
  static Checkpoint of(const TrainingStep& step, const Progress& progress);
  /// Gives a step that was made alike the saved state and, if its device has the same description, the saved
  /// kernels. Call it before the step is planned or run, then pass `progress` to fit() as `start`.
  void restore(TrainingStep& step) const;

  /// TrainingStep::state()
  TensorMap state{};
  Progress progress{};
  /// Device::description()
  std::string device{};
  KernelChoices kernels{};
  /// The caller's own tensors and texts.
  TensorFile extra{};
};

/// Atomic and durable. If a value of the state is not finite, or the write fails, it throws Error and leaves
/// the old file as it was.
void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint);

/// Throws InputError, naming the file, if it is damaged, not a checkpoint, or of another format version.
Checkpoint read_checkpoint(const std::filesystem::path& path);

/// As read_tensor_file(), but of a checkpoint it gives the model's state_dict and the caller's own texts.
TensorFile read_weights(const std::filesystem::path& path);
/// The metadata of read_weights(), without reading any tensor.
Metadata read_weights_metadata(const std::filesystem::path& path);

}  // namespace plumb
