#pragma once

#include <functional>

#include "plumb/data/dataset.h"

namespace plumb {

/// Calls `work` with each number below `count`. Returns the messages of its InputErrors, in that order.
std::vector<std::string> for_each_image(size_t count, int threads, const std::function<void(size_t)>& work);

/// Images whose bytes are made anew for each batch.
struct ImageSource {
  /// [channels, height, width]
  Shape shape{};
  int64_t count = 0;
  /// Empty if they have none.
  std::vector<int64_t> labels{};
  /// Writes one in PyTorch's order, with any resized crop if there is a key. Several threads call it at once.
  std::function<void(int64_t index, std::optional<uint64_t> key, std::span<uint8_t> out)> write{};
};

/// Makes each batch's images while the one before it is in use, and always on the host.
std::shared_ptr<const Dataset> stream_from(ImageSource source, const DataOptions& options);

}  // namespace plumb
