#include <fmt/format.h>
#include <limits>

#include "plumb/optim/optimizer.h"

namespace plumb {
namespace {

/// Kernels hold these numbers as float32.
constexpr double largest = std::numeric_limits<float>::max();

void require(bool holds, std::string_view option, std::string_view range, double value) {
  if (!holds) throw InputError(fmt::format("\"{}\" must be {}, not {}", option, range, value));
}

void require_non_negative(std::string_view option, double value) {
  require(value >= 0 && value <= largest, option, "0 or more, and finite in float32", value);
}

void require_share(std::string_view option, double value) {
  require(value >= 0 && value <= 1, option, "from 0 to 1", value);
}

template <class AdamOrAdamW>
void check_own(const AdamOrAdamW& adam) {
  for (const double beta : adam.betas)
    require(beta >= 0 && beta < 1, "betas", "at least 0 and below 1", beta);
  require_non_negative("eps", adam.eps);
}

void check_own(const SgdOptions& sgd) {
  require_non_negative("momentum", sgd.momentum);
  require_share("dampening", sgd.dampening);
  if (sgd.nesterov) {
    require(sgd.momentum > 0, "momentum", "above 0 with \"nesterov\"", sgd.momentum);
    require(sgd.dampening == 0, "dampening", "0 with \"nesterov\"", sgd.dampening);
  }
}

void check_own(const RmsPropOptions& rmsprop) {
  require_share("alpha", rmsprop.alpha);
  require_non_negative("eps", rmsprop.eps);
  require_non_negative("momentum", rmsprop.momentum);
}

}  // namespace

void validate(const OptimizerOptions& options) {
  std::visit(
      [](const auto& chosen) {
        require_non_negative("lr", chosen.lr);
        require_non_negative("weight_decay", chosen.weight_decay);
        check_own(chosen);
      },
      options);
}

void validate(const UpdateOptions& options) {
  options.schedule.validate();
  if (const std::optional<double> norm = options.clip_norm) {
    require(*norm > 0 && *norm <= largest, "clip_norm", "above 0, and finite in float32", *norm);
  }
}

}  // namespace plumb
