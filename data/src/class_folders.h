#pragma once

#include "parts.h"

// The layout that images and texts share: a folder of files for each class.

namespace plumb {

/// Samples that are a file each.
struct SampleKind {
  FileKind is_sample;
  /// For messages, such as "texts" and ".txt".
  std::string_view plural, formats;
};

struct LabelledFiles {
  std::vector<std::string> paths{};
  /// Empty if they have none.
  std::vector<int64_t> labels{};

  int64_t size() const { return std::ssize(paths); }
  LabelledFiles select(std::span<const int64_t> rows) const {
    return {select_rows(paths, rows), select_rows(labels, rows)};
  }
};

/// The files of each part, with any that is missing held out. With `options.test_only` they need no classes,
/// and `path` may be one of them; a model with no target takes none. Gives `data` its classes, test names and
/// notices.
Parts<LabelledFiles> list_class_folders(const std::filesystem::path& path, const SampleKind& kind,
                                        const DataOptions& options, Data& data);

/// The files of each part that the set has, whatever folders they are in. None is held out.
Parts<LabelledFiles> list_unlabelled(const std::filesystem::path& path, const SampleKind& kind,
                                     const DataOptions& options, std::vector<std::string>& notices);

}  // namespace plumb
