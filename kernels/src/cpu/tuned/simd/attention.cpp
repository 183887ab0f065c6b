#include "cpu/tuned/simd/functions.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

// Rows of scores are padded to whole cache lines, so their last values are taken as a vector too.

/// Calls body(at, kept) over the row. kept(values, other) has `other` in the lanes that are past its end.
template <class Body>
PLUMB_INLINE void for_padded_lanes(int64_t count, const Body& body) {
  Full at;
  for (; at.index + lanes <= count; at.index += lanes) body(at, [](Vector values, float) { return values; });
  if (at.index == count) return;
  const auto is_inside = Full::lane_numbers() < static_cast<uint32_t>(count - at.index);
  body(at, [&](Vector values, float other) { return is_inside ? values : Full::splat(other); });
}

[[gnu::flatten]] float largest_score(const float* scores, int64_t count) {
  const auto greater = [](auto score, auto so_far) { return score > so_far ? score : so_far; };
  // Two in turn, to hide a comparison's latency.
  Vector even = Full::splat(-__builtin_inff());
  Vector odd = even;
  for_padded_lanes(count, [&](Full at, const auto& kept) {
    const Vector larger = greater(kept(at.load(scores), -__builtin_inff()), even);
    even = odd;
    odd = larger;
  });
  even = greater(even, odd);
  At<4>::Floats quad = At<4>::splat(-__builtin_inff());
#pragma GCC unroll 4
  for (int lane = 0; lane < lanes; lane += 4)
    quad = greater(At<4>::Floats{even[lane], even[lane + 1], even[lane + 2], even[lane + 3]}, quad);
  return greater(greater(quad[0], quad[1]), greater(quad[2], quad[3]));
}

[[gnu::flatten]] float exponentiate_scores(float* scores, int64_t count, float shift) {
  Vector sums{};
  for_padded_lanes(count, [&](Full at, const auto& kept) {
    const Vector weights = kept(bounded_exp(at.load(scores) - shift), 0);
    at.store(scores, weights);
    sums += weights;
  });
  return add_lanes(sums);
}

[[gnu::flatten]] void differentiate_scores(float* scores, float* gradients, int64_t count, float shift,
                                           float rest, float mean) {
  for_padded_lanes(count, [&](Full at, const auto& kept) {
    const Vector weights = bounded_exp(at.load(scores) - shift - rest);
    at.store(scores, kept(weights, 0));
    at.store(gradients, kept(weights * (at.load(gradients) - mean), 0));
  });
}

}  // namespace

void add_attention(Routines& routines) {
  routines.largest_score = largest_score;
  routines.exponentiate_scores = exponentiate_scores;
  routines.differentiate_scores = differentiate_scores;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
