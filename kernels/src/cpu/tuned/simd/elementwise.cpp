#include "cpu/tuned/simd/functions.h"
#include "plumb/core/ops/dropout.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

template <class T, class Value>
PLUMB_INLINE void produce(int64_t count, T* y, const EpilogueOf<T>& given, const Value& value) {
  specialized(given, [&](const EpilogueOf<T> epilogue) PLUMB_INLINE_LAMBDA {
    for_lanes(count, [&](auto at) { at.store(y, with_epilogue(value(at), epilogue, at)); });
  });
}

template <class T>
[[gnu::flatten]] void apply_epilogue(const float* x, int64_t count, T* y, const EpilogueOf<T>& epilogue) {
  produce(count, y, epilogue, [&](auto at) { return at.load(x); });
}

[[gnu::flatten]] void add_values(const float* a, const float* b, int64_t count, float* y) {
  produce(count, y, {}, [&](auto at) { return at.load(a) + at.load(b); });
}

template <class From, class To>
[[gnu::flatten]] void convert(const From* from, int64_t count, To* to) {
  for_lanes(count, [&](auto at) { at.store(to, at.load(from)); });
}

template <class T>
[[gnu::flatten]] void dropout(const T* x, int64_t count, uint32_t counter, uint32_t key, uint32_t threshold,
                              float scale, T* y, const EpilogueOf<T>& epilogue) {
  produce(count, y, epilogue, [&](auto at) {
    const auto counters = at.lane_numbers() + (counter + static_cast<uint32_t>(at.index));
    const auto bits = ops::Dropout::scramble(ops::Dropout::scramble(counters) ^ key);
    return at.load(x) * (bits >= threshold ? at.splat(scale) : at.splat(0.0F));
  });
}

}  // namespace

void add_elementwise(Routines& routines) {
  routines.apply_epilogue = apply_epilogue;
  routines.bfloats.apply_epilogue = apply_epilogue;
  routines.add = add_values;
  routines.conversions = {.widen = convert, .narrow = convert};
  routines.dropout = dropout;
  routines.bfloats.dropout = dropout;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
