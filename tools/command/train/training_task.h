#pragma once

#include "commands.h"
#include "plumb/models/saved_weights.h"

namespace plumb::cli {

/// What `plumb train` is to learn: the data, the workload adapted to it, and where its weights start.
class TrainingTask {
 public:
  /// Reads the data and any --weights. Throws InputError if they do not go with the workload.
  TrainingTask(const Workload& written, const TrainOptions& options, const DataArguments::Use& use);

  const Workload& workload() const { return workload_; }
  /// Empty for synthetic data.
  const Data& data() const { return data_; }
  /// Whether the data was read by earlier rules, which only the run that is to be resumed should keep.
  bool reads_as_before() const { return reads_as_before_; }
  /// To be saved with the weights.
  Metadata metadata() const { return SavedWeights::metadata_for(data_.encoding, adaptation_); }
  /// The digest of --weights, or after build() of the imported weights, or "none".
  const std::string& start_digest() const { return start_digest_; }
  /// What was skipped, assumed or changed.
  const std::vector<std::string>& notices() const { return notices_; }

  /// The model at the start of the run. Call it once, since it lets go of the saved weights.
  Layer build(uint64_t seed);

 private:
  void read_data(const Workload& written, const TrainOptions& options, DataArguments::Use use);

  std::optional<SavedWeights> start_;
  std::string start_digest_ = "none";
  Data data_;
  bool reads_as_before_ = false;
  Adaptation adaptation_;
  Workload workload_;
  std::vector<std::string> notices_;
};

}  // namespace plumb::cli
