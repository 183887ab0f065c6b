#include "cpu/tuned/simd/functions.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// Stores rule(at, weight, gradient) as the new weight.
template <class Rule>
PLUMB_INLINE void update(const WeightRun& run, const Rule& rule) {
  for_lanes(run.count, [&](auto at) {
    const auto weight = at.load(run.weights);
    auto gradient = at.load(run.gradients) * run.scale;
    if (run.decay != 0) gradient += weight * run.decay;
    at.store(run.weights, rule(at, weight, gradient));
  });
}

template <class Place, class V>
PLUMB_INLINE V blend(Place at, float* slot, Average average, V value) {
  value = at.load(slot) * average.keep + value * average.take;
  at.store(slot, value);
  return value;
}

[[gnu::flatten]] void adam(const WeightRun& given, Average first, Average second, float shrink, float rate,
                           float correction, float eps) {
  const WeightRun run = given;
  update(run, [&](auto at, auto weight, auto gradient) {
    const auto mean = blend(at, run.slot0, first, gradient);
    auto square = blend(at, run.slot1, second, gradient * gradient);
    if (run.slot2 != nullptr) {
      square = square < at.load(run.slot2) ? at.load(run.slot2) : square;
      at.store(run.slot2, square);
    }
    return weight * shrink - mean * rate / (sqrt(square) * correction + eps);
  });
}

[[gnu::flatten]] void sgd(const WeightRun& given, Average velocity, float look_ahead, float rate) {
  const WeightRun run = given;
  update(run, [&](auto at, auto weight, auto gradient) {
    if (run.slot0 != nullptr) {
      const auto moving = blend(at, run.slot0, velocity, gradient);
      gradient = look_ahead != 0 ? gradient + moving * look_ahead : moving;
    }
    return weight - gradient * rate;
  });
}

[[gnu::flatten]] void rmsprop(const WeightRun& given, Average average, float momentum, float rate,
                              float eps) {
  const WeightRun run = given;
  update(run, [&](auto at, auto weight, auto gradient) {
    auto spread = blend(at, run.slot0, average, gradient * gradient);
    if (run.slot2 != nullptr) {
      const auto mean = blend(at, run.slot2, average, gradient);
      spread -= mean * mean;
    }
    auto move = gradient / (sqrt(spread) + eps);
    if (run.slot1 != nullptr) move = blend(at, run.slot1, {momentum, 1}, move);
    return weight - move * rate;
  });
}

[[gnu::flatten]] float sum_of_squares(const float* x, int64_t count) {
  return sum_lanes(count, [&](auto at) { return at.load(x) * at.load(x); });
}

}  // namespace

void add_updates(Routines& routines) {
  routines.sum_of_squares = sum_of_squares;
  routines.adam = adam;
  routines.sgd = sgd;
  routines.rmsprop = rmsprop;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
