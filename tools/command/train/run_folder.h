#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>

#include "plumb/optim/checkpoint.h"
#include "records.h"

namespace plumb::cli {

/// The folder of a run of `plumb train`. While this lives, no other process may use it.
class RunFolder {
 public:
  struct Permissions {
    bool resume = false;
    bool overwrite = false;
  };

  /// Changes nothing. Throws InputError if the folder is in use, or holds files that may be neither resumed
  /// nor replaced.
  RunFolder(std::filesystem::path path, Permissions permissions);
  /// For one that prepare() is to make: runs/NAME-N, with the first N that is free.
  explicit RunFolder(std::string workload) : new_run_of_(std::move(workload)) {}
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  static std::filesystem::path checkpoint_in(const std::filesystem::path& folder);
  std::filesystem::path checkpoint_path() const { return checkpoint_in(path_); }
  bool has_checkpoint() const;

  /// Makes the folder, and clears what killed writes left in it. Throws InputError if one of its files cannot
  /// be written, or is among the `inputs`. Unless the run is `resumed`, the first save replaces what is
  /// there.
  void prepare(bool resumed, const std::vector<std::filesystem::path>& inputs);
  /// Writes the checkpoint, and then the metrics and curves so far.
  void save(const Checkpoint& checkpoint, const TrainingRecord& record);
  /// Writes all but the checkpoint, and result.json last.
  void finish(const TensorFile& weights, const TrainingRecord& record) const;

 private:
  bool holds(const char* name) const;
  void lock();
  void refuse_other_run(bool may_resume) const;
  void clear_leftovers() const;
  void write_metrics(const TrainingRecord& record) const;

  std::optional<std::string> new_run_of_;
  std::filesystem::path path_;
  Permissions permissions_;
  int locked_folder_ = -1;
  bool holds_other_run_ = false;
};

}  // namespace plumb::cli
