#include "cuda/code/prelude.cuh"
#include "cuda/code/rotary.h"

namespace plumb::cuda {
namespace {

template <int width>
__device__ inline void turn(const RotaryArguments& args) {
  const int64_t half = args.half.value();
  for_each_pack<width>(args.count, [&](int64_t item) {
    const Divisor::Result place = args.half.divide(item);
    const auto fetch_pair = [&](const RotaryArguments::Input& input, Fetched<width>* pair, const int* sides) {
      const int64_t first = input.rows.offset(place.quotient) + place.remainder;
      with_fixed_type(input.buffer, [&](const Buffer& typed) {
        pair[0] = fetch<width>(typed, first + sides[0] * half);
        pair[1] = fetch<width>(typed, first + sides[1] * half);
      });
    };
    Fetched<width> x[2];
    Fetched<width> cos[2];
    Fetched<width> sin[2];
    const int in_order[]{0, 1};
    fetch_pair(args.x, x, in_order);
    fetch_pair(args.cos, cos, in_order);
    fetch_pair(args.sin, sin, args.sine_sides);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const Floats<width> own = widen(args.x.buffer, x[side]);
      const Floats<width> other = widen(args.x.buffer, x[1 - side]);
      const Floats<width> cosine = widen(args.cos.buffer, cos[side]);
      const Floats<width> sine = widen(args.sin.buffer, sin[side]);
      const auto sign = static_cast<float>(args.signs[side]);
      store(args.y, (2 * place.quotient + side) * half + place.remainder, each<width>([&](int lane) {
              return own[lane] * cosine[lane] + sign * other[lane] * sine[lane];
            }));
    }
  });
}

}  // namespace

PLUMB_KERNEL_WIDTHS(turn_pairs, RotaryArguments, 256, turn);

}  // namespace plumb::cuda
