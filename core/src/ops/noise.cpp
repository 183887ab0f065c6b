#include "plumb/core/ops/noise.h"

#include "check.h"
#include "plumb/core/functions.h"
#include "plumb/core/precision.h"

namespace plumb {
namespace {

Tensor noise_like(const Tensor& x, const Tensor& generator, bool normal) {
  const TensorType type =
      x.dtype() == DType::boolean ? TensorType{x.shape(), DType::float32} : widened(x.type());
  return apply_op(ops::Noise{type, normal}, apply_op(ops::DrawKey{}, {generator}))[0];
}

}  // namespace

Types ops::Noise::infer(const Types& in) const {
  require_type(in.at(0), {{2}, DType::int64}, "the key");
  require_floating(type, "the result");
  return {type};
}

void ops::Noise::reference(Arrays& in, Arrays& out) const {
  const auto uniform = [&](size_t draw) {
    const uint32_t bits = Dropout::bits(static_cast<int64_t>(in[0](0)), static_cast<int64_t>(in[0](1)), draw);
    return std::ldexp(bits >> 8, -24);
  };
  for (size_t i = 0; i < out[0].values.size(); ++i) {
    const double radius = std::sqrt(-2 * std::log(1 - uniform(2 * i)));
    out[0].values[i] = normal ? radius * std::cos(2 * std::numbers::pi * uniform(2 * i + 1)) : uniform(2 * i);
  }
}

Tensor rand_like(const TensorArg& x, const Tensor& generator) { return noise_like(x, generator, false); }
Tensor randn_like(const TensorArg& x, const Tensor& generator) { return noise_like(x, generator, true); }

}  // namespace plumb
