#include "cpu/tuned/simd/functions.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

float largest_logit(const float* x, int64_t count) {
  float largest = x[0];
  Full at;
  if (count >= 2 * panel) {
    // Two chains, since one would wait for each comparison.
    Vector one = at.load(x);
    Vector two = one;
    for (; at.index + panel <= count; at.index += panel) {
      const Vector first = at.load(x);
      const Vector second = at.load(x + lanes);
      one = one > first ? one : first;
      two = two > second ? two : second;
    }
    one = one > two ? one : two;
    for (int lane = 0; lane < lanes; ++lane) largest = largest > one[lane] ? largest : one[lane];
  }
  for (int64_t i = at.index; i < count; ++i) largest = largest > x[i] ? largest : x[i];
  return largest;
}

[[gnu::flatten]] void exponentiate(float* x, int64_t count) {
  for_lanes(count, [&](auto at) {
    // A loss that works in place takes those logits next.
    __builtin_prefetch(advance(x + at.index, count), 0, /*into the second cache*/ 2);
    at.store(x, exp(at.load(x)));
  });
}

[[gnu::flatten]] float sum_row(const float* x, int64_t count) {
  return sum_lanes(count, [&](auto at) { return at.load(x); });
}

}  // namespace

void add_loss(Routines& routines) {
  routines.largest_logit = largest_logit;
  routines.exponentiate = exponentiate;
  routines.sum_row = sum_row;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
