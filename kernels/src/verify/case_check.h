#pragma once

#include <map>

#include "plumb/kernels/verify.h"
#include "verify/node_run.h"
#include "verify/trial.h"

namespace plumb::verify {

/// Checks devices on one case, forward and backward. It refers to `row`, which must outlive it.
class CaseCheck {
 public:
  CaseCheck(const Case& row, Precision precision);

  /// Judges every kernel that the device has for each node, before its rewrites and after.
  Findings on(Device& device, Bench& bench);
  Findings on(Device& device) {
    Bench bench(*device.memory());
    return on(device, bench);
  }

 private:
  void check(Device& device, Bench& bench, const Graph& graph, Findings& findings);

  Trial trial_;
  Graph plain_;
  /// By the graph's text: most devices fuse alike, and the reference is slow.
  std::map<std::string, std::vector<NodeRun>> references_;
};

}  // namespace plumb::verify
