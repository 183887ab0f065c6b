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
using Taps = Pack<uint32_t, width>;

template <int width>
__device__ Taps<width> load_winners(const Buffer& winners, int64_t index) {
  if (winners.type == DType::int32) return pack_at<uint32_t, width>(winners.data, index);
  if constexpr (width == 1) {
    return {static_cast<const uint8_t*>(winners.data)[index]};
  } else {
    const auto words = pack_at<uint32_t, width / 4>(static_cast<uint8_t*>(winners.data) + index, 0);
    return each<width>([&](int lane) { return words[lane / 4] >> lane % 4 * 8 & 0xff; });
  }
}

template <int width>
__device__ void store_winners(const Buffer& winners, int64_t index, const Taps<width>& taps) {
  if (winners.type == DType::int32) {
    store_words<width>(static_cast<uint32_t*>(winners.data) + index, taps);
  } else if constexpr (width == 1) {
    static_cast<uint8_t*>(winners.data)[index] = static_cast<uint8_t>(taps[0]);
  } else {
    store_words<width / 4>(static_cast<uint8_t*>(winners.data) + index, each<width / 4>([&](int word) {
                             return taps[4 * word] | taps[4 * word + 1] << 8 | taps[4 * word + 2] << 16 |
                                    taps[4 * word + 3] << 24;
                           }));
  }
}

template <int width, DType type>
__device__ void largest_values(const PoolArguments& args) {
  const auto no_tap = static_cast<uint32_t>(args.h.kernel * args.w.kernel);
  for_each_pack<width>(args.count, [&](int64_t i) {
    Floats<width> best{};
    Taps<width> winner = each<width>([&](int /*lane*/) { return no_tap; });
    for_each_tap<true>(args, i, [&](int64_t offset, uint32_t tap) {
      const Floats<width> x = load<width>(fixed<type>(args.from), offset);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) {
        if (winner[lane] == no_tap || x[lane] > best[lane] || std::isnan(x[lane])) {
          best[lane] = x[lane];
          winner[lane] = tap;
        }
      }
    });
    if (args.bias.data != nullptr)
      best += load<width>(fixed<type>(args.bias), args.channels.divide(i).remainder);
#pragma unroll
    for (int lane = 0; lane < width; ++lane) {
      if (!args.relu || !(best[lane] <= 0)) continue;
      best[lane] = 0;
      winner[lane] = no_tap;
    }
    store(fixed<type>(args.to), i, best);
    if (args.winners.data != nullptr) store_winners(args.winners, i, winner);
  });
}

template <int width, DType type>
__device__ void largest_gradients(const PoolArguments& args) {
  const Epilogue epilogue = fixed<type>(args.epilogue);
  for_each_pack<width>(args.count, [&](int64_t i) {
    const FetchedEpilogue<width> fetched = fetch<width>(epilogue, i);
    Floats<width> total{};
    for_each_tap<false>(args, i, [&](int64_t offset, uint32_t tap) {
      const Floats<width> dy = load<width>(fixed<type>(args.from), offset);
      const Taps<width> winner = load_winners<width>(args.winners, offset);
      total += each<width>([&](int lane) { return winner[lane] == tap ? dy[lane] : 0; });
    });
    store(fixed<type>(args.to), i, with_epilogue(total, epilogue, fetched));
  });
}

/// The mean and its gradient differ only in which way the taps lead.
template <int width, DType type, bool forward>
__device__ void spread_evenly(const PoolArguments& args) {
  const Epilogue epilogue = fixed<type>(args.epilogue);
  const float share = 1 / (static_cast<float>(args.h.kernel) * static_cast<float>(args.w.kernel));
  for_each_pack<width>(args.count, [&](int64_t i) {
    const FetchedEpilogue<width> fetched = fetch<width>(epilogue, i);
    LongSum<width> sum;
    for_each_tap<forward>(
        args, i, [&](int64_t offset, int /*tap*/) { sum += load<width>(fixed<type>(args.from), offset); });
    store(fixed<type>(args.to), i,
          with_epilogue(each<width>([&](int lane) { return sum.total[lane] * share; }), epilogue, fetched));
  });
}

template <int width, DType type>
__device__ void mean_values(const PoolArguments& args) {
  spread_evenly<width, type, true>(args);
}

template <int width, DType type>
__device__ void mean_gradients(const PoolArguments& args) {
  spread_evenly<width, type, false>(args);
}

}  // namespace

PLUMB_KERNEL_TYPES(pool_largest, PoolArguments, 256, 4, 4, largest_values);
PLUMB_KERNEL_TYPES(pool_mean, PoolArguments, 256, 4, 4, mean_values);
PLUMB_KERNEL_TYPES(unpool_largest, PoolArguments, 256, 4, 4, largest_gradients);
PLUMB_KERNEL_TYPES(unpool_mean, PoolArguments, 256, 4, 4, mean_gradients);

}  // namespace plumb::cuda
