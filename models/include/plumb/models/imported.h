#pragma once

#include <filesystem>
#include <memory>

#include "plumb/models/workload.h"

namespace plumb {

namespace graph {
struct Program;
}

/// What a binary classifier's one output is, for its second class.
enum class BinaryOutput : uint8_t { logit, probability };

/// A graph file that has been read and checked.
struct ImportedModel {
  /// These throw one InputError that names the file, and the key or node. They make no weight.
  static std::shared_ptr<const ImportedModel> read(const std::filesystem::path& path);
  static std::shared_ptr<const ImportedModel> parse(std::string_view json, const std::filesystem::path& path);

  std::filesystem::path folder() const { return path.parent_path(); }
  std::filesystem::path weights_path() const { return folder() / "model.safetensors"; }
  std::filesystem::path constants_path() const { return folder() / "constants.safetensors"; }
  std::filesystem::path batch_path() const { return folder() / "batch.safetensors"; }

  bool takes_rows(int64_t rows) const { return rows >= least_rows && rows <= most_rows.value_or(rows); }
  /// Throws InputError unless it takes them. `what` has the rows, such as "the last batch".
  void require_rows(int64_t rows, std::string_view what) const;

  /// Absolute.
  std::filesystem::path path;
  /// Of the file's contents.
  uint64_t fingerprint = 0;
  int64_t least_rows = 1;
  std::optional<int64_t> most_rows{};
  /// As that of a model whose decoder reads the labels does.
  bool output_needs_target = false;
  /// The axis of a batch's output whose largest place is to be compared with the target, if there is one.
  std::optional<int> class_axis{};
  /// Only for a model with one output and one target for each sample.
  std::optional<BinaryOutput> binary_output{};
  /// Whether it is mse(output, target), so that its root is the error.
  bool loss_is_mse = false;
  /// A layer is a run of nodes of one module, and has the type of its main op.
  Summary summary{};
  std::shared_ptr<const graph::Program> program{};
};

}  // namespace plumb
