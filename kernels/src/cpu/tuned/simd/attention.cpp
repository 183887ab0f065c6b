#include "cpu/tuned/simd/functions.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

[[gnu::flatten]] float largest_score(const float* scores, int64_t count) {
  const auto greater = [](auto score, auto so_far) { return score > so_far ? score : so_far; };
  // Two, to hide a comparison's latency.
  Vector even = Full::splat(-__builtin_inff());
  Vector odd = even;
  int64_t index = 0;
  for (; index + 2 * lanes <= count; index += 2 * lanes) {
    even = greater(Full{index}.load(scores), even);
    odd = greater(Full{index + lanes}.load(scores), odd);
  }
  even = greater(even, odd);
  float largest = even[0];
  for (int lane = 1; lane < lanes; ++lane) largest = greater(even[lane], largest);
  for (; index < count; ++index) largest = greater(scores[index], largest);
  return largest;
}

[[gnu::flatten]] float exponentiate_scores(float* scores, int64_t count, float shift) {
  for_lanes(count, [&](auto at) { at.store(scores, exp(at.load(scores) - shift)); });
  return sum_lanes(count, [&](auto at) { return at.load(scores); });
}

[[gnu::flatten]] void differentiate_scores(float* scores, float* gradients, int64_t count, float shift,
                                           float rest, float mean) {
  for_lanes(count, [&](auto at) {
    const auto weights = exp(at.load(scores) - shift - rest);
    at.store(scores, weights);
    at.store(gradients, weights * (at.load(gradients) - mean));
  });
}

}  // namespace

void add_attention(Routines& routines) {
  routines.largest_score = largest_score;
  routines.exponentiate_scores = exponentiate_scores;
  routines.differentiate_scores = differentiate_scores;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
