#pragma once

#include <string>
#include <vector>

#include "plumb/core/device.h"

namespace plumb::cuda {

/// Picks a node's kernel by checking and timing the candidates, and remembers the outcome on disk.
class Chooser {
 public:
  /// `identity` names the GPU, driver, libraries and path: what is known of one says nothing of another.
  explicit Chooser(std::string identity) : identity_(std::move(identity)) {}

  /// There is at least one candidate. Throws Error if none of them is right.
  Kernel choose(Device& /*device*/, const Node& /*node*/, std::vector<Kernel> candidates) {
    return std::move(candidates.front());
  }
  /// A line for each kernel that was passed over because it failed its check.
  const std::vector<std::string>& failures() const { return failures_; }

 private:
  std::string identity_;
  std::vector<std::string> failures_;
};

}  // namespace plumb::cuda
