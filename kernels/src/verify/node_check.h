#pragma once

#include <string>
#include <vector>

#include "plumb/kernels/verify.h"
#include "verify/expectation.h"

namespace plumb::verify {

struct Verdict {
  /// The first thing that was wrong, if any.
  std::optional<std::string> fault;
  /// A host copy of what the kernel keeps for its gradient, if the op has such an output.
  Tensor private_output{};
  /// Whether the fault is an exception, which may be the machine's doing and not the kernel's.
  bool threw = false;
};

/// Judges kernels of one node. It refers to `run`, which must outlive it.
class NodeCheck {
 public:
  explicit NodeCheck(const NodeRun& run, double tolerance = float32_tolerance);

  /// Runs the kernel twice on guarded copies of the operands. It is at fault for a wrong result, a changed
  /// input, a touched guard, other bits the second time, or an exception. Only a lack of memory for the
  /// copies is thrown.
  Verdict judge(Device& device, const Kernel& kernel) const;

 private:
  struct Result {
    bool is_output;
    size_t index;
    Expectation expectation;
  };

  Tensors read_results(const Bench& bench) const;
  std::optional<std::string> fault_in(const Bench& bench, const Tensors& results) const;

  const NodeRun& run_;
  std::vector<Result> results_;
};

/// Judges every kernel that the device has for each node, and adds to `findings`.
void check_kernels(Device& device, const std::vector<NodeRun>& runs, Findings& findings);

std::string failure_text(std::string_view kernel, const Node& node, std::string_view fault);

}  // namespace plumb::verify
