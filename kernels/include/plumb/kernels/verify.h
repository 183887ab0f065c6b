#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plumb/core/device.h"

// Checks a device's kernels against the float64 reference, on one table of op cases.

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
};

struct CaseReport : Findings {
  std::string name;
  /// Counted from 1, among the `total` cases that were asked for.
  size_t number = 0;
  size_t total = 0;
};

/// Runs every candidate kernel of every node of each case, forward and backward, fused and not, between guard
/// zones. Calls `report` after each case, and goes on after failures. Throws InputError if no case is asked
/// for.
void verify_kernels(Device& device, const VerifyOptions& options,
                    const std::function<void(const CaseReport&)>& report);

}  // namespace plumb
