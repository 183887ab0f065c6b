#include "cuda/code/prelude.cuh"
#include "cuda/code/rotary.h"

namespace plumb::cuda {
namespace {

template <int width>
__device__ inline void turn(const RotaryArguments& args) {
  const int64_t half = args.half.value();
  for_each_pack<width>(args.count, [&](int64_t item) {
    const Divisor::Result place = args.half.divide(item);
    const auto fetch_pair = [&](const RotaryArguments::Input& input, Fetched<width>* pair) {
      const int64_t first = input.rows.offset(place.quotient) + place.remainder;
      with_fixed_type(input.buffer, [&](const Buffer& typed) {
        pair[0] = fetch<width>(typed, first);
        pair[1] = fetch<width>(typed, first + half);
      });
    };
    Fetched<width> x[2];
    Fetched<width> cos[2];
    Fetched<width> sin[2];
    fetch_pair(args.x, x);
    fetch_pair(args.cos, cos);
    fetch_pair(args.sin, sin);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const Floats<width> own = widen(args.x.buffer, x[side]);
      const Floats<width> other = widen(args.x.buffer, x[1 - side]);
      const Floats<width> cosine = widen(args.cos.buffer, cos[side]);
      const Floats<width> sine =
          args.is_gradient ? widen(args.sin.buffer, sin[1 - side]) : widen(args.sin.buffer, sin[side]);
      const float sign = args.is_gradient == (side == 0) ? 1 : -1;
      store(args.y, (2 * place.quotient + side) * half + place.remainder, each<width>([&](int lane) {
              return own[lane] * cosine[lane] + sign * other[lane] * sine[lane];
            }));
    }
  });
}

}  // namespace

PLUMB_KERNEL_WIDTHS(turn_pairs, RotaryArguments, 256, turn);

}  // namespace plumb::cuda
