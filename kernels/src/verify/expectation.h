#pragma once

#include <optional>
#include <string>

#include "verify/node_run.h"

namespace plumb::verify {

/// The error allowed to float32 arithmetic, as a share of a result's norm: about 80 units in the last place.
constexpr double float32_tolerance = 1e-5;

/// The L2 norm of the terms of all the sums in one of a node's results. Rounding errors follow it, even where
/// a sum cancels.
double norm_of_terms(const NodeRun& run);

/// One of the reference's results, and how far rounding may move a kernel's from it.
class Expectation {
 public:
  /// `terms` is norm_of_terms(run).
  Expectation(const NodeRun& run, const Tensor& expected, double terms, double tolerance);

  /// What is wrong with the values that `read` visits, if anything. Values that are not finite must match.
  std::optional<std::string> fault_in(const std::function<void(const Bench::Visit&)>& read,
                                      double tanh_error) const;
  /// The same of a host tensor.
  std::optional<std::string> fault_in(const Tensor& actual) const;

 private:
  Tensor expected_;
  /// A value may be off by absolute_ + relative_ * its size, and by spread_ times the larger of unit_ and the
  /// error of the kernel's tanh.
  double absolute_ = 0;
  double relative_ = 0;
  double spread_ = 0;
  double unit_ = 0;
};

}  // namespace plumb::verify
