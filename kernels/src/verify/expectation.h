#pragma once

#include <optional>
#include <string>

#include "verify/node_run.h"

namespace plumb::verify {

/// The error allowed to float32 arithmetic, as a share of a result's norm: about 80 units in the last place.
constexpr double float32_tolerance = 1e-5;

/// One of the reference's results, and how far rounding may move a kernel's from it.
class Expectation {
 public:
  Expectation(const NodeRun& run, const Tensor& expected, double tolerance);

  /// What is wrong with a host tensor, if anything. Values that are not finite must match.
  std::optional<std::string> fault_in(const Tensor& actual) const;

 private:
  std::vector<double> values_;
  /// A value may be off by absolute_ + relative_ * its size.
  double absolute_ = 0;
  double relative_ = 0;
};

}  // namespace plumb::verify
