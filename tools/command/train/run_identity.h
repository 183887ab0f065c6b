#pragma once

#include <string>

#include "plumb/core/precision.h"
#include "plumb/models/saved_weights.h"

namespace plumb::cli {

/// What makes two commands the same run, so that one may go on from the other's checkpoint.
struct RunIdentity {
  /// Of its text() among a checkpoint's own texts.
  static constexpr const char* key = SavedWeights::run_key;

  /// As adapted to the data. Its name does not count.
  Workload workload;
  /// The data's fingerprint, or "synthetic".
  std::string data;
  int64_t training_samples = 0;
  uint64_t seed = 0;
  Precision precision = Precision::fp32;
  /// The digest of --weights, or "none".
  std::string start_weights;

  std::string text() const;
  /// Such as "its seed is 1, not 2", for the text() of a saved run. Empty if this is that run.
  std::string difference_from(const std::string& saved) const;
  /// The `data` of a saved run's text(). Empty if that is damaged.
  static std::string data_in(const std::string& saved);
};

/// Of the names and values. It tells accidents apart, not forgeries.
std::string digest_of(const TensorMap& tensors);

}  // namespace plumb::cli
