#include "cpu/tuned/simd/functions.h"
#include "plumb/core/ops/dropout.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

template <class Value>
PLUMB_INLINE void produce(int64_t count, float* y, const Epilogue epilogue, const Value& value) {
  for_lanes(count, [&](auto at) { at.store(y, with_epilogue(value(at), epilogue, at)); });
}

[[gnu::flatten]] void apply_epilogue(const float* x, int64_t count, float* y, const Epilogue& epilogue) {
  produce(count, y, epilogue, [&](auto at) { return at.load(x); });
}

[[gnu::flatten]] void unary(ops::Unary::Kind kind, const float* x, int64_t count, float* y) {
  const auto map = [&](const auto& function) {
    produce(count, y, {}, [&](auto at) { return function(at.load(x)); });
  };
  const auto one_by_one = [&](const auto& function) {
    for (int64_t i = 0; i < count; ++i) y[i] = function(x[i]);
  };
  switch (kind) {
    case ops::Unary::relu:
      return map([](auto v) { return relu(v); });
    case ops::Unary::tanh:
      return map([](auto v) { return tanh(v); });
    case ops::Unary::sigmoid:
      return map([](auto v) { return sigmoid(v); });
    case ops::Unary::exp:
      return map([](auto v) { return exp(v); });
    case ops::Unary::sqrt:
      return map([](auto v) { return sqrt(v); });
    case ops::Unary::negate:
      return map([](auto v) { return -v; });
    case ops::Unary::log:
      return one_by_one([](float v) { return __builtin_logf(v); });
    case ops::Unary::softplus:
      return one_by_one(
          [](float v) { return (v > 0 ? v : 0) + __builtin_log1pf(__builtin_expf(-__builtin_fabsf(v))); });
    case ops::Unary::erf:
      return one_by_one([](float v) { return __builtin_erff(v); });
    case ops::Unary::sin:
      return one_by_one([](float v) { return __builtin_sinf(v); });
    case ops::Unary::cos:
      return one_by_one([](float v) { return __builtin_cosf(v); });
  }
}

[[gnu::flatten]] void binary(ops::Binary::Kind kind, const float* a, const float* b, int64_t count, float* y,
                             const Epilogue& epilogue) {
  const auto map = [&](const auto& function) {
    produce(count, y, epilogue, [&](auto at) { return function(at.load(a), at.load(b)); });
  };
  switch (kind) {
    case ops::Binary::add:
      return map([](auto u, auto v) { return u + v; });
    case ops::Binary::subtract:
      return map([](auto u, auto v) { return u - v; });
    case ops::Binary::multiply:
      return map([](auto u, auto v) { return u * v; });
    case ops::Binary::divide:
      return map([](auto u, auto v) { return u / v; });
    case ops::Binary::relu_grad:
      return map([](auto dy, auto v) { return relu_grad(dy, v); });
    case ops::Binary::tanh_grad:
      return map([](auto dy, auto v) { return dy * (1.0F - v * v); });
    case ops::Binary::sigmoid_grad:
      return map([](auto dy, auto v) { return dy * v * (1.0F - v); });
    case ops::Binary::greater:
      return map([](auto u, auto v) { return u > v ? decltype(u){} + 1.0F : decltype(u){}; });
    case ops::Binary::at_least:
      return map([](auto u, auto v) { return u >= v ? decltype(u){} + 1.0F : decltype(u){}; });
    case ops::Binary::power:
      for (int64_t i = 0; i < count; ++i) y[i] = __builtin_powf(a[i], b[i]);
      apply_epilogue(y, count, y, epilogue);
  }
}

[[gnu::flatten]] void dropout(const float* x, int64_t count, uint32_t counter, uint32_t key,
                              uint32_t threshold, float scale, float* y, const Epilogue& epilogue) {
  produce(count, y, epilogue, [&](auto at) {
    const auto counters = at.lane_numbers() + (counter + static_cast<uint32_t>(at.index));
    const auto bits = ops::Dropout::scramble(ops::Dropout::scramble(counters) ^ key);
    return at.load(x) * (bits >= threshold ? at.splat(scale) : at.splat(0.0F));
  });
}

}  // namespace

void add_elementwise(Routines& routines) {
  routines.apply_epilogue = apply_epilogue;
  routines.unary = unary;
  routines.binary = binary;
  routines.dropout = dropout;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
