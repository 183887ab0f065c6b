#include "plumb/core/ops/dropout.h"

#include "check.h"
#include "plumb/core/functions.h"
#include "plumb/core/random.h"

namespace plumb {
namespace ops {

Types DrawKey::infer(const Types& in) {
  require_type(in.at(0), {{3}, DType::int64}, "the generator");
  return {{{2}, DType::int64}};
}

void DrawKey::reference(Arrays& in, Arrays& out) {
  const auto word = [&](int index) { return static_cast<uint64_t>(in[0](index)); };
  const uint64_t key = random_at(word(0) | word(1) << 32, word(2));
  out[0].values = {static_cast<double>(key & 0xffffffff), static_cast<double>(key >> 32)};
  in[0](2) += 1;
}

Types Dropout::infer(const Types& in) const {
  require_floating(in.at(0), "the input");
  require_type(in.at(1), {{2}, DType::int64}, "the key");
  require(rate >= 0 && rate <= 1, "the rate must be from 0 to 1");
  return {in[0]};
}

void Dropout::reference(Arrays& in, Arrays& out) const {
  for (size_t i = 0; i < in[0].values.size(); ++i) {
    const bool kept = bits(static_cast<int64_t>(in[1](0)), static_cast<int64_t>(in[1](1)), i) >= threshold();
    out[0].values[i] = in[0].values[i] * (kept ? scale() : 0);
  }
}

Tensors Dropout::gradient(const Backward& backward) const {
  return apply_op(*this, {backward.gradients[0], backward.inputs[1]});
}

std::string Dropout::attributes() const { return fmt::format("{}", rate); }

}  // namespace ops

Tensor make_generator(uint64_t seed) {
  return Tensor::from<int64_t>(
      {3}, {static_cast<int64_t>(seed & 0xffffffff), static_cast<int64_t>(seed >> 32), 0});
}

Tensor dropout(const TensorArg& x, double rate, const Tensor& generator) {
  if (rate == 0) return x;
  return apply_op(ops::Dropout{rate}, {x, apply_op(ops::DrawKey{}, {generator})[0]})[0];
}

}  // namespace plumb
