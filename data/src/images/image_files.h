#pragma once

#include "parts.h"

namespace plumb {

struct ImageFiles {
  std::vector<std::string> paths{};
  /// Empty if they have none.
  std::vector<int64_t> labels{};

  int64_t size() const { return std::ssize(paths); }
  ImageFiles select(std::span<const int64_t> rows) const {
    return {select_rows(paths, rows), select_rows(labels, rows)};
  }
  /// The same whether they are held or streamed, and quick for any number of files.
  void add_to(Fingerprint& fingerprint) const;
};

// Both bring each image to `shape`. Their batches have the same bits. A damaged file
// throws InputError, with its name, when it is decoded.

/// Decodes all the files now.
std::shared_ptr<const Dataset> hold_images(ImageFiles files, const Shape& shape, const DataOptions& options);
/// Decodes each batch's files while the one before it is in use.
std::shared_ptr<const Dataset> stream_images(ImageFiles files, const Shape& shape,
                                             const DataOptions& options);

}  // namespace plumb
