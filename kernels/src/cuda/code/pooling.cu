#include "cuda/code/pooling.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

/// Along one axis: the pixels of the other map that one pixel is joined to, and through which taps.
struct Reach {
  int64_t first;
  int count;
  int first_tap, tap_step;
};

/// The inputs in the window of `output`, without the padding.
__device__ Reach inputs_of(const PoolAxis& axis, int64_t output) {
  const int64_t start = output * axis.stride.value() - axis.padding;
  const int64_t first = start < 0 ? 0 : start;
  const int64_t end = start + axis.kernel < axis.input.value() ? start + axis.kernel : axis.input.value();
  return {first, static_cast<int>(end - first), static_cast<int>(first - start), 1};
}

/// The outputs whose windows hold `input`.
__device__ Reach outputs_of(const PoolAxis& axis, int64_t input) {
  const int64_t padded = input + axis.padding;
  const int64_t first = padded < axis.kernel ? 0 : axis.stride.divide(padded - axis.kernel).quotient + 1;
  const int64_t last = axis.stride.divide(padded).quotient;
  const int64_t end = last < axis.output.value() ? last + 1 : axis.output.value();
  const int64_t stride = axis.stride.value();
  return {first, static_cast<int>(end - first), static_cast<int>(padded - first * stride),
          static_cast<int>(-stride)};
}

/// Calls visit(offset in `from`, tap) for all that value `index` of `to` is joined to, row by row.
template <bool forward, class Visit>
__device__ void for_each_tap(const PoolArguments& args, int64_t index, const Visit& visit) {
  const Divisor::Result channel = args.channels.divide(index);
  const Divisor::Result x = (forward ? args.w.output : args.w.input).divide(channel.quotient);
  const Divisor::Result y = (forward ? args.h.output : args.h.input).divide(x.quotient);
  const Reach down = forward ? inputs_of(args.h, y.remainder) : outputs_of(args.h, y.remainder);
  const Reach across = forward ? inputs_of(args.w, x.remainder) : outputs_of(args.w, x.remainder);

  const int64_t pixel = args.channels.value();
  const int64_t line = (forward ? args.w.input : args.w.output).value() * pixel;
  const int64_t lines = (forward ? args.h.input : args.h.output).value();
  const int64_t corner = (y.quotient * lines + down.first) * line + across.first * pixel + channel.remainder;
  // Windows are small, and unrolling them doubles the registers.
#pragma unroll 1
  for (int r = 0; r < down.count; ++r) {
    const int line_tap = (down.first_tap + r * down.tap_step) * args.w.kernel + across.first_tap;
#pragma unroll 1
    for (int s = 0; s < across.count; ++s)
      visit(corner + r * line + s * pixel, line_tap + s * across.tap_step);
  }
}

template <int width>
__device__ void largest_values(const PoolArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    Floats<width> best{};
    Pack<int32_t, width> winner = each<width>([](int /*lane*/) { return -1; });
    for_each_tap<true>(args, i, [&](int64_t offset, int tap) {
      const Floats<width> x = load<width>(args.from, offset);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) {
        if (winner[lane] < 0 || x[lane] > best[lane] || std::isnan(x[lane])) {
          best[lane] = x[lane];
          winner[lane] = tap;
        }
      }
    });
    store(args.to, i, best);
    if (args.winners != nullptr) pack_at<int32_t, width>(args.winners, i) = winner;
  });
}

template <int width>
__device__ void largest_gradients(const PoolArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    const FetchedFinish<width> finish = fetch<width>(args.finish, i);
    Floats<width> total{};
    for_each_tap<false>(args, i, [&](int64_t offset, int tap) {
      const Pack<int32_t, width> winner = pack_at<int32_t, width>(args.winners, offset);
      const Floats<width> dy = load<width>(args.from, offset);
      total += each<width>([&](int lane) { return winner[lane] == tap ? dy[lane] : 0; });
    });
    store(args.to, i, finished(total, args.finish, finish));
  });
}

/// The mean and its gradient differ only in which way the taps lead.
template <int width, bool forward>
__device__ void spread_evenly(const PoolArguments& args) {
  const float share = 1 / (static_cast<float>(args.h.kernel) * static_cast<float>(args.w.kernel));
  for_each_pack<width>(args.count, [&](int64_t i) {
    const FetchedFinish<width> finish = fetch<width>(args.finish, i);
    Floats<width> total{};
    for_each_tap<forward>(args, i,
                          [&](int64_t offset, int /*tap*/) { total += load<width>(args.from, offset); });
    store(args.to, i,
          finished(each<width>([&](int lane) { return total[lane] * share; }), args.finish, finish));
  });
}

template <int width>
__device__ void mean_values(const PoolArguments& args) {
  spread_evenly<width, true>(args);
}

template <int width>
__device__ void mean_gradients(const PoolArguments& args) {
  spread_evenly<width, false>(args);
}

}  // namespace

PLUMB_KERNEL_WIDTHS(pool_largest, PoolArguments, 256, largest_values);
PLUMB_KERNEL_WIDTHS(pool_mean, PoolArguments, 256, mean_values);
PLUMB_KERNEL_WIDTHS(unpool_largest, PoolArguments, 256, largest_gradients);
PLUMB_KERNEL_WIDTHS(unpool_mean, PoolArguments, 256, mean_gradients);

}  // namespace plumb::cuda
