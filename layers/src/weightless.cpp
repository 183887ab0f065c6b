#include "plumb/layers/weightless.h"

#include <fmt/format.h>

namespace plumb {

Tensor Lambda::forward(const Tensor& x, const Context& /*context*/) const { return function_(x); }

Tensor Upsample::forward(const Tensor& x, const Context& /*context*/) const {
  return interpolate(x, options_);
}

Dropout::Dropout(double rate, uint64_t seed) : rate_(rate), generator_(add_generator(seed)) {
  if (!(rate >= 0 && rate <= 1))
    throw InputError(fmt::format("a dropout rate must be from 0 to 1, not {}", rate));
}

Tensor Dropout::forward(const Tensor& x, const Context& context) const {
  return context.mode == Mode::train && rate_ > 0 ? dropout(x, rate_, generator_) : x;
}

}  // namespace plumb
