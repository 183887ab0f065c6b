#include "verify/expectation.h"

#include <array>
#include <fmt/core.h>
#include <numeric>

#include "fused_ops.h"
#include "plumb/core/half.h"
#include "plumb/core/ops/attention.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/reference.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

/// Calls visit(values) with a pointer of the type, and returns true, if that is float32 or has 16 bits.
template <class Visit>
bool with_floats(DType dtype, const void* values, const Visit& visit) {
  if (dtype == DType::float32) visit(static_cast<const float*>(values));
  if (dtype == DType::float16) visit(static_cast<const Float16*>(values));
  if (dtype == DType::bfloat16) visit(static_cast<const BFloat16*>(values));
  return dtype == DType::float32 || is_half(dtype);
}

/// Calls visit(lane, size) for each value, with 0 for one that is not finite. Lanes let the loops be
/// vectorised.
constexpr int size_lanes = 16;

template <class Visit>
void for_each_size(const Tensor& tensor, const Visit& visit) {
  if (!tensor.defined()) return;
  const int64_t count = tensor.shape().count();
  const auto sweep = [&](const auto* values) {
    const auto visit_at = [&](int64_t first, int lane) {
      const auto size = std::abs(+values[first + lane]);
      visit(lane, size <= std::numeric_limits<decltype(size)>::max() ? size : 0);
    };
    int64_t first = 0;
    for (; first + size_lanes <= count; first += size_lanes) {
      for (int lane = 0; lane < size_lanes; ++lane) visit_at(first, lane);
    }
    for (int lane = 0; first + lane < count; ++lane) visit_at(first, lane);
  };
  if (!with_floats(tensor.dtype(), tensor.storage()->data(), sweep))
    sweep(to_array(tensor.type(), tensor.storage()->data()).values.data());
}

double largest_size(const Tensor& tensor) {
  std::array<float, size_lanes> largest{};
  for_each_size(tensor,
                [&](int lane, float size) { largest[lane] = size > largest[lane] ? size : largest[lane]; });
  return std::ranges::max(largest);
}

double root_mean_square(const Tensor& tensor) {
  std::array<double, size_lanes> squares{};
  for_each_size(tensor, [&](int lane, double size) { squares[lane] += size * size; });
  return std::sqrt(std::reduce(squares.begin(), squares.end()) / static_cast<double>(tensor.shape().count()));
}

bool is_recurrent(const Node& node) { return node.op.is<ops::Recurrent, ops::RecurrentGrad>(); }

/// The largest relative error of rounding to a 16-bit format, and 0 for the others.
double unit_roundoff(DType dtype) {
  if (dtype == DType::bfloat16) return 0x1p-8;
  return dtype == DType::float16 ? 0x1p-11 : 0;
}

/// Most kernels compute in float32 and round once. A product may also round along the way: its operands to
/// TF32, or its partial sums and what goes into its epilogue to the type of its operands. This is what a
/// relative error of 1 in those would do to a result.
double spread_inside_products(const NodeRun& run, double norm) {
  if (!is_recurrent(run.node)) {
    // What is added comes first in the epilogue.
    const bool adds = !run.node.epilogue.empty() && run.node.epilogue[0].function == "add";
    return 4 * std::max(norm, adds ? largest_size(run.inputs[run.node.own_inputs()]) : 0);
  }
  // Each step rounds its gates and state, whose size is 1 however small the result, and passes the errors on.
  double scale = run.node.op.is<ops::Recurrent>() ? 1 : 0;
  for (size_t index = ops::Recurrence::d_sequence; index < run.inputs.size(); ++index)
    scale = std::max(scale, largest_size(run.inputs[index]));
  return 8 * std::max(norm, scale);
}

/// A quick look, in float32 and a little too strict. False leaves the question open.
bool are_surely_near(DType dtype, const void* found, const void* expected, int64_t count, double absolute,
                     double relative) {
  int far = 1;
  with_floats(dtype, found, [&]<class T>(const T* values) {
    const auto* wanted = static_cast<const T*>(expected);
    const auto most = static_cast<float>(0.999 * absolute);
    const auto share = static_cast<float>(0.999 * relative);
    int any = 0;
    for (int64_t i = 0; i < count; ++i)
      any |= !(std::abs(values[i] - wanted[i]) - share * std::abs(+wanted[i]) <= most);
    far = any;
  });
  return far == 0;
}

}  // namespace

double norm_of_terms(const NodeRun& run) {
  if (run.node.op.is<ops::Attention, ops::AttentionGrad>()) {
    // Its sums are means over the keys.
    const std::vector<Value>& in = run.node.inputs;
    const double terms = static_cast<double>(in[ops::Attention::query].shape.count()) /
                         static_cast<double>(in[ops::Attention::key].shape[-2]);
    return std::sqrt(terms) * root_mean_square(run.inputs[ops::Attention::value]) *
           (run.node.op.is<ops::Attention>() ? 1 : root_mean_square(run.inputs[ops::AttentionGrad::dy]));
  }
  // The steps of a chain can cancel, which shows when it has only a few results.
  if (run.node.op.is<ops::Elementwise>() && !run.node.epilogue.empty())
    return root_mean_square(run.inputs[0]);
  if (run.node.flops() > 0 && !is_recurrent(run.node))
    return std::sqrt(run.node.flops() / 2) * root_mean_square(run.inputs[0]) *
           root_mean_square(run.inputs[1]);
  if (run.node.op.is<ops::SumOfProducts>())
    return std::sqrt(static_cast<double>(run.inputs[0].shape().count())) * root_mean_square(run.inputs[0]) *
           root_mean_square(run.inputs[1]);
  if (run.node.op.is<ops::ChainedBatchNormGrad>() &&
      run.inputs.size() > ops::ChainedBatchNormGrad::first_operand)
    return std::sqrt(static_cast<double>(run.inputs[1].shape().count())) *
           root_mean_square(run.inputs[ops::ChainedBatchNormGrad::first_operand]);
  if (run.node.op.is<ops::SumTo, ops::BatchNormGrad, ops::BatchNormReluGrad, ops::LayerNormGrad,
                     ops::RmsNormGrad, ops::GroupNormGrad>())
    return std::sqrt(static_cast<double>(run.inputs[0].shape().count())) * root_mean_square(run.inputs[0]);
  return 0;
}

Expectation::Expectation(const NodeRun& run, const Tensor& expected, double terms, double tolerance)
    : expected_(expected) {
  if (!is_floating(expected.dtype())) return;
  const double norm =
      std::max(largest_size(expected), terms / std::sqrt(static_cast<double>(expected.shape().count())));
  absolute_ = tolerance * norm;
  // Two results that are all but equal can round to neighbours. Those of float16 are never closer than 2^-24.
  relative_ = 2 * unit_roundoff(expected.dtype());
  if (expected.dtype() == DType::float16) absolute_ += 0x1p-24;
  if (run.node.flops() == 0) return;
  spread_ = spread_inside_products(run, norm);
  // TF32 has ten bits after the point, and the hardware may cut off the rest instead of rounding.
  unit_ = std::max(unit_roundoff(run.node.outputs.at(0).dtype), run.node.tf32 ? 0x1p-10 : 0);
}

std::optional<std::string> Expectation::fault_in(const Tensor& actual) const {
  const std::span all(static_cast<const std::byte*>(actual.storage()->data()), actual.type().bytes());
  return fault_in([&](const Bench::Visit& visit) { visit(0, all); }, 0);
}

std::optional<std::string> Expectation::fault_in(const std::function<void(const Bench::Visit&)>& read,
                                                 double tanh_error) const {
  const DType dtype = expected_.dtype();
  const double absolute = absolute_ + spread_ * std::max(unit_, tanh_error);
  const auto bound = [&](double value) {
    return std::isfinite(value) ? absolute + relative_ * std::abs(value) : 0;
  };
  size_t wrong = 0;
  std::string first;
  read([&](size_t offset, std::span<const std::byte> piece) {
    const void* own = static_cast<const std::byte*>(expected_.storage()->data()) + offset;
    const auto count = static_cast<int64_t>(piece.size() / size_of(dtype));
    if (std::memcmp(piece.data(), own, piece.size()) == 0 ||
        are_surely_near(dtype, piece.data(), own, count, absolute, relative_))
      return;
    const std::vector<double> found = to_array({{count}, dtype}, piece.data()).values;
    const std::vector<double> wanted = to_array({{count}, dtype}, own).values;
    for (size_t i = 0; i < found.size(); ++i) {
      const bool same = found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]));
      if (same || std::abs(found[i] - wanted[i]) <= bound(wanted[i]) || wrong++ > 0) continue;
      first = fmt::format("at offset {}, is {:.9g} and not {:.9g} +- {:.3g}", offset / size_of(dtype) + i,
                          found[i], wanted[i], bound(wanted[i]));
    }
  });
  if (wrong == 0) return std::nullopt;
  return fmt::format("{} of {} values are wrong; the first, {}", wrong, expected_.shape().count(), first);
}

}  // namespace plumb::verify
