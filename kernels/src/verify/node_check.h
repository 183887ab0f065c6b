#pragma once

#include <string>
#include <vector>

#include "plumb/kernels/verify.h"
#include "verify/expectation.h"

namespace plumb::verify {

/// A real layer's sums are up to a hundred times as long as those of the op cases, and errors grow as the
/// root.
constexpr double layer_tolerance = 10 * float32_tolerance;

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

  /// Runs the kernel twice on a bench that has the node loaded. It is at fault for a wrong result, a changed
  /// input, a touched guard, other bits the second time or in place, or an exception. Only a lack of memory
  /// for the workspace is thrown.
  Verdict judge(Device& device, Bench& bench, const Kernel& kernel) const;

  /// What is wrong with the operands after one run of a kernel, if anything.
  std::optional<std::string> fault_in(Bench& bench, const Kernel& kernel) const;

 private:
  class Digest;

  struct Result {
    bool is_output;
    size_t index;
    Expectation expectation;
  };

  std::optional<std::string> stray_write(Bench& bench) const;
  void read(Bench& bench, const Result& result, const Bench::Visit& visit) const;
  std::optional<std::string> fault_in(Bench& bench, const Kernel& kernel, Digest& of_results) const;

  const NodeRun& run_;
  std::vector<Result> results_;
};

/// The recurrent node that this one is the gradient of.
Node forward_of(const Node& gradient);
/// That node with the gradient's inputs.
NodeInputs forward_of(const NodeInputs& gradient);
/// A host copy of the reserve that a kernel of forward_of() makes from them.
Tensor reserve_from(Device& device, const Kernel& forward, const NodeInputs& gradient);

/// Judges every kernel that the device has for each node, and adds to `findings`.
void check_kernels(Device& device, Bench& bench, const std::vector<NodeRun>& runs, Findings& findings);

std::string failure_text(std::string_view kernel, const Node& node, std::string_view fault);

}  // namespace plumb::verify
