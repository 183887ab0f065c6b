#pragma once

#include <filesystem>

#include "model/adaptation.h"
#include "plumb/layers/module.h"

namespace plumb::cli {

/// A weights file, or a run's checkpoint, with what `train` saves beside the tensors.
struct SavedWeights {
  /// Throws InputError, naming the file.
  static SavedWeights read(const std::filesystem::path& path);
  static Metadata metadata_for(const Encoding& encoding, const Adaptation& adaptation);

  /// The outputs of the saved layer that has the name of the workload's last one, if there is such a layer.
  std::optional<int64_t> outputs(const Workload& workload) const;
  /// Throws InputError, naming the file, unless they fit.
  void load_into(const Module& model, const LoadOptions& options = {}) const;

  std::filesystem::path path;
  TensorMap tensors;
  Encoding encoding;
  Adaptation adaptation;
};

}  // namespace plumb::cli
