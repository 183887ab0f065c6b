#include "verify/expectation.h"

#include <fmt/core.h>

#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/reference.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

/// In memory order. Empty for an undefined tensor.
std::vector<double> stored_values(const Tensor& tensor) {
  return tensor.defined() ? to_array(tensor.type(), tensor.storage()->data()).values : std::vector<double>();
}

double root_mean_square(const Tensor& tensor) {
  double squares = 0;
  for (const double value : stored_values(tensor)) squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares / static_cast<double>(tensor.shape().count()));
}

bool is_recurrent(const Node& node) { return node.op.is<ops::Recurrent, ops::RecurrentGrad>(); }

/// The L2 norm of the terms of a typical sum in a result. Rounding errors follow it, even where the sum
/// cancels.
double norm_of_terms(const NodeRun& run, const Tensor& result) {
  const auto results = static_cast<double>(result.shape().count());
  if (run.node.flops() > 0 && !is_recurrent(run.node)) {
    return std::sqrt(run.node.flops() / 2 / results) * root_mean_square(run.inputs[0]) *
           root_mean_square(run.inputs[1]);
  }
  if (run.node.op.is<ops::SumTo, ops::BatchNormGrad, ops::LayerNormGrad>()) {
    return std::sqrt(static_cast<double>(run.inputs[0].shape().count()) / results) *
           root_mean_square(run.inputs[0]);
  }
  return 0;
}

/// The largest relative error of rounding to a 16-bit format, and 0 for the others.
double unit_roundoff(DType dtype) {
  if (dtype == DType::bfloat16) return 0x1p-8;
  return dtype == DType::float16 ? 0x1p-11 : 0;
}

/// Most kernels compute in float32 and round once. A product may also round along the way: its operands to
/// TF32, or its partial sums and what goes into its epilogue to the type of its operands.
double error_inside_products(const NodeRun& run, double norm) {
  // TF32 has ten bits after the point, and the hardware may cut off the rest instead of rounding.
  const double unit = std::max(unit_roundoff(run.node.outputs.at(0).dtype), run.node.tf32 ? 0x1p-10 : 0);
  if (unit == 0) return 0;
  if (!is_recurrent(run.node)) return 4 * unit * std::max(norm, max_norm(stored_values(run.addend)));

  // Each step rounds its gates and state, whose size is 1 however small the result, and passes the errors on.
  double scale = run.node.op.is<ops::Recurrent>() ? 1 : 0;
  for (size_t index = ops::Recurrence::d_sequence; index < run.inputs.size(); ++index)
    scale = std::max(scale, max_norm(stored_values(run.inputs[index])));
  return 8 * unit * std::max(norm, scale);
}

}  // namespace

Expectation::Expectation(const NodeRun& run, const Tensor& expected, double tolerance)
    : values_(stored_values(expected)) {
  if (!is_floating(expected.dtype())) return;
  const double norm = std::max(max_norm(values_), norm_of_terms(run, expected));
  absolute_ = tolerance * norm + (run.node.flops() > 0 ? error_inside_products(run, norm) : 0);
  // Two results that are all but equal can round to neighbours. Those of float16 are never closer than 2^-24.
  relative_ = 2 * unit_roundoff(expected.dtype());
  if (expected.dtype() == DType::float16) absolute_ += 0x1p-24;
}

std::optional<std::string> Expectation::fault_in(const Tensor& actual) const {
  const std::vector<double> found = stored_values(actual);
  const auto bound = [&](double value) {
    return std::isfinite(value) ? absolute_ + relative_ * std::abs(value) : 0;
  };
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const bool same = found[i] == values_[i] || (std::isnan(found[i]) && std::isnan(values_[i]));
    if (same || std::abs(found[i] - values_[i]) <= bound(values_[i])) continue;
    if (wrong++ == 0) first = i;
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{} of {} values are wrong; the first, at offset {}, is {:.9g} and not {:.9g} +- {:.3g}",
                     wrong, found.size(), first, found[first], values_[first], bound(values_[first]));
}

}  // namespace plumb::verify
