#include "cuda/code/prelude.cuh"
#include "cuda/code/resample.h"

namespace plumb::cuda {
namespace {

/// Where one value of `to` is.
struct Spot {
  __device__ Spot(const ResampleArguments& args, int64_t index) {
    const Divisor::Result in_pixel = args.channels.divide(index);
    const Divisor::Result in_line = args.width.divide(in_pixel.quotient);
    const Divisor::Result in_image = args.height.divide(in_line.quotient);
    image = in_image.quotient;
    row = in_image.remainder;
    column = in_line.remainder;
    channel = in_pixel.remainder;
  }

  int64_t image, row, column, channel;
};

/// Calls visit(offset in `from`, place in its map, weight) for all that the spot is made from, row by row.
template <bool forward, class Visit>
__device__ void for_each_link(const ResampleArguments& args, const Spot& to, const Visit& visit) {
  const auto links_of = [](const ResampleAxis& axis, int64_t place) {
    if constexpr (forward) {
      return axis.sources_of(place);
    } else {
      return axis.targets_of(place);
    }
  };
  const auto weight_of = [](const ResampleAxis& axis, const auto& links, int64_t place, int64_t other) {
    if constexpr (forward) {
      return links.weight_of(other);
    } else {
      return axis.sources_of(other).weight_of(place);
    }
  };
  const auto down = links_of(args.h, to.row);
  const auto across = links_of(args.w, to.column);
  const int64_t width = forward ? args.w.input : args.w.output;
  const int64_t corner = to.image * (forward ? args.h.input : args.h.output) * width;
#pragma unroll 1
  for (int64_t row = down.begin; row < down.end; ++row) {
    const float row_weight = weight_of(args.h, down, to.row, row);
#pragma unroll 1
    for (int64_t column = across.begin; column < across.end; ++column) {
      const int64_t place = row * width + column;
      visit((corner + place) * args.channels.value() + to.channel, place,
            row_weight * weight_of(args.w, across, to.column, column));
    }
  }
}

template <int width, bool forward>
__device__ void weighted_sums(const ResampleArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    LongSum<width> sum;
    for_each_link<forward>(args, Spot(args, i), [&](int64_t offset, int64_t /*place*/, float weight) {
      const Floats<width> values = load<width>(args.from, offset);
      sum += each<width>([&](int lane) { return weight * values[lane]; });
    });
    store(args.to, i, sum.total);
  });
}

template <int width>
__device__ void sums_of_sources(const ResampleArguments& args) {
  weighted_sums<width, true>(args);
}

template <int width>
__device__ void sums_of_targets(const ResampleArguments& args) {
  weighted_sums<width, false>(args);
}

template <int width>
__device__ void largest_sources(const ResampleArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    Floats<width> best{};
    Pack<int32_t, width> winner = each<width>([](int /*lane*/) { return -1; });
    for_each_link<true>(args, Spot(args, i), [&](int64_t offset, int64_t place, float /*weight*/) {
      const Floats<width> x = load<width>(args.from, offset);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) {
        if (winner[lane] < 0 || x[lane] > best[lane] || std::isnan(x[lane])) {
          best[lane] = x[lane];
          winner[lane] = static_cast<int32_t>(place);
        }
      }
    });
    store(args.to, i, best);
    if (args.winners != nullptr) store_words<width>(args.winners + i, convert<uint32_t>(winner));
  });
}

template <int width>
__device__ void sums_of_won(const ResampleArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    const Spot spot(args, i);
    const int64_t own = spot.row * args.w.input + spot.column;
    LongSum<width> sum;
    for_each_link<false>(args, spot, [&](int64_t offset, int64_t /*place*/, float /*weight*/) {
      const Floats<width> dy = load<width>(args.from, offset);
      const Pack<int32_t, width> winner = pack_at<int32_t, width>(args.winners, offset);
      sum += each<width>([&](int lane) { return winner[lane] == own ? dy[lane] : 0; });
    });
    store(args.to, i, sum.total);
  });
}

}  // namespace

PLUMB_KERNEL_WIDTHS(resample_forward, ResampleArguments, 256, sums_of_sources);
PLUMB_KERNEL_WIDTHS(resample_backward, ResampleArguments, 256, sums_of_targets);
PLUMB_KERNEL_WIDTHS(adapt_largest, ResampleArguments, 256, largest_sources);
PLUMB_KERNEL_WIDTHS(unadapt_largest, ResampleArguments, 256, sums_of_won);

}  // namespace plumb::cuda
