#pragma once

#include <filesystem>

#include "plumb/layers/module.h"
#include "plumb/models/adaptation.h"

namespace plumb {

/// A workload's weights, with how its data was read and how it was fitted to that data. It is what
/// `plumb train` saves, so a program can go on from there:
///
///     const SavedWeights saved = SavedWeights::read("model.safetensors");
///     const Sequential model = build_model(saved.adaptation.apply_to(written), /*seed=*/0);
///     saved.load_into(model);
struct SavedWeights {
  /// Among a checkpoint's own texts, what describes a run of `plumb train`.
  static constexpr const char* run_key = "identity";

  /// Of a weights file or a checkpoint. One from elsewhere has an empty encoding and adaptation. Throws
  /// InputError, naming the file.
  static SavedWeights read(const std::filesystem::path& path);
  /// What to write beside a model's state_dict, for read() to find.
  static Metadata metadata_for(const Encoding& encoding, const Adaptation& adaptation);

  /// The outputs of the saved layer that has the workload's head_name(), if there is such a layer.
  std::optional<int64_t> outputs(const Workload& workload) const;
  /// Whether that layer predicts another number of outputs than the workload, or other classes than `data`
  /// has. To train on that data, leave it out of load_into().
  bool has_other_head(const Workload& workload, const Data& data) const;
  /// For scoring or predicting `data`. The input follows the data, but the outputs are those of the weights,
  /// since a few new files need not show every class.
  Adaptation adaptation_for(const Workload& written, const Data& data) const;
  /// Throws InputError, naming the file, unless they fit.
  void load_into(const Module& model, const LoadOptions& options = {}) const;
  /// To end such a message: "; they fit the built-in resnet50", or nothing. It builds no model.
  std::string built_in_hint() const;

  std::filesystem::path path;
  TensorMap tensors;
  /// For DataOptions::encoding.
  Encoding encoding;
  Adaptation adaptation;
};

}  // namespace plumb
