#pragma once

#include <filesystem>
#include <span>

#include "plumb/data/dataset.h"

namespace plumb {

/// The classes of a set whose labels are numbers: those of the workload, and more if training needs them.
class NumberedClasses {
 public:
  static constexpr int64_t max_count = 1'000'000;

  explicit NumberedClasses(const DataOptions& options);

  /// Throws InputError, naming `file`, for a label that can have no class.
  void admit(const std::filesystem::path& file, std::span<const int64_t> labels);
  /// After the training part, since a model cannot learn a class that only another part has.
  void close() { fixed_ = true; }
  int64_t count() const { return count_; }
  /// Sets the classes of the format and the encoding. Those past the end of `names` are named by number.
  void describe(Data& data, std::vector<std::string> names = {}) const;

 private:
  std::vector<std::string> saved_;
  std::optional<int64_t> ignored_;
  /// The model has no target.
  bool unused_;
  int64_t count_;
  /// Whether no class can be added, as when weights already exist.
  bool fixed_;
};

/// Throws InputError, naming `path`, for a name that could not be saved with the weights.
void check_class_name(const std::filesystem::path& path, const std::string& name);

}  // namespace plumb
