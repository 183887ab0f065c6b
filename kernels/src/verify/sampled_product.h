#pragma once

#include <array>
#include <optional>
#include <string>

#include "verify/expectation.h"

namespace plumb::verify {

/// Some indices along each of the first two axes of a product's result, and the reference's values where they
/// cross. Those are the result of a smaller product of the same kind, so the op's own reference gives them.
class SampledProduct {
 public:
  /// Nothing for a node that is small enough to work out whole, or that cannot be cut down in this way.
  static std::optional<SampledProduct> of(const NodeInputs& given, double tolerance);

  /// What is wrong with a host copy of the whole result, if anything. All of it must be finite.
  std::optional<std::string> fault_in(const Tensor& result) const;

 private:
  using Picks = std::array<std::vector<int64_t>, 2>;
  SampledProduct(Picks picks, Expectation expected)
      : picks_(std::move(picks)), expected_(std::move(expected)) {}

  Picks picks_;
  Expectation expected_;
};

}  // namespace plumb::verify
