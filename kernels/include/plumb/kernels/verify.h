#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plumb/core/device.h"

// Checks a device's kernels against the float64 reference, on one table of op cases or on any node.

namespace plumb {

struct Findings {
  /// How many kernels ran.
  int64_t kernels = 0;
  /// A line for each that failed, and for each node that had none.
  std::vector<std::string> failures;
};

struct VerifyOptions {
  Precision precision = Precision::fp32;
  /// Only the cases whose names contain this.
  std::string filter{};
  /// Only the cases with few values, for running under a sanitizer.
  bool small = false;
  /// Only so many of those, evenly spread. 0 means all.
  size_t sample = 0;
  /// How many of them an earlier call has checked.
  size_t done = 0;
};

struct CaseReport : Findings {
  std::string name;
  /// Counted from 1, among the `total` cases that were asked for.
  size_t number = 0;
  size_t total = 0;
};

/// False once a GPU has met an illegal address, after which it does nothing more for this process.
bool still_works(Device& device);

/// Runs every candidate kernel of every node of each case, forward and backward, fused and not, between guard
/// zones. Calls `report` after each case, and goes on after failures. Throws InputError if no case is asked
/// for.
void verify_kernels(Device& device, const VerifyOptions& options,
                    const std::function<void(const CaseReport&)>& report);

struct CheckedKernel {
  /// The first thing that was wrong, if any.
  std::optional<std::string> fault{};
  /// What it ran on. It can run on them again while this and its KernelCheck live.
  Operands operands;
  /// Those of the operands that other kernels do not share, such as the workspace.
  std::shared_ptr<void> buffers;
};

/// Judges kernels of one node, of any size, on one set of random operands.
class KernelCheck {
 public:
  /// Throws Error if there is no room for the operands in `memory`, which must outlive this.
  KernelCheck(const Node& node, Memory& memory);
  ~KernelCheck();

  /// Whether the node is a product so large that only a sample of its values is compared with the reference.
  /// The others must still be written, and finite.
  bool is_sampled() const;
  /// Runs the kernel once, between guard zones. It is at fault for a wrong result, a changed input, a touched
  /// guard or an exception. A recurrent gradient gets the reserve of the device's own forward kernel.
  CheckedKernel judge(Device& device, const Kernel& kernel) const;
  /// Gives the operands that all kernels share their first values again.
  void restore_operands() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace plumb
