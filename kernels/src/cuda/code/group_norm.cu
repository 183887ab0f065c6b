#include "cuda/code/group_norm.h"
#include "cuda/code/pivot.cuh"
#include "cuda/code/rows.cuh"

namespace plumb::cuda {
namespace {

/// The index of a sample's statistic for a channel.
__device__ int64_t group_of(const GroupTiling& tiling, int64_t sample, int64_t channel) {
  return sample * tiling.groups + tiling.group_channels.divide(channel).quotient;
}

__device__ int64_t rows_in(const GroupTiling& tiling, int64_t part) {
  const int64_t left = tiling.pixels.value() - part * tiling.part_rows;
  return left < tiling.part_rows ? left : tiling.part_rows;
}

/// Calls body(index of the partial sums, sample, channel, offset of the first row, rows) for each pack of
/// channels of each part.
template <int width, class Body>
__device__ void for_each_part(const GroupTiling& tiling, const Body& body) {
  const int64_t channels = tiling.channels.value();
  for_each_pack<width>(tiling.samples * tiling.parts.value() * channels, [&](int64_t i) {
    const Divisor::Result channel = tiling.channels.divide(i);
    const Divisor::Result part = tiling.parts.divide(channel.quotient);
    const int64_t row = part.quotient * tiling.pixels.value() + part.remainder * tiling.part_rows;
    body(i, part.quotient, channel.remainder, row * channels + channel.remainder,
         rows_in(tiling, part.remainder));
  });
}

/// Calls body(offset, channel, the group of each lane) for each pack of values.
template <int width, class Body>
__device__ void for_each_value(const GroupTiling& tiling, const Body& body) {
  for_each_pack<width>(tiling.samples * tiling.pixels.value() * tiling.channels.value(), [&](int64_t i) {
    const Divisor::Result channel = tiling.channels.divide(i);
    const int64_t sample = tiling.pixels.divide(channel.quotient).quotient;
    body(i, channel.remainder,
         each<width>([&](int lane) { return group_of(tiling, sample, channel.remainder + lane); }));
  });
}

/// Calls body(index of the partial sums, part, channel) for a thread's share of a group.
template <class Body>
__device__ void for_partials(const GroupTiling& tiling, const RowLane<1>& share, const Body& body) {
  const int64_t sample = share.row() / tiling.groups;
  const int64_t first = share.row() % tiling.groups * tiling.group_channels.value();
  share.for_columns([&](int64_t column) {
    const Divisor::Result split = tiling.group_channels.divide(column);
    const int64_t channel = first + split.remainder;
    body((sample * tiling.parts.value() + split.quotient) * tiling.channels.value() + channel, split.quotient,
         channel);
  });
}

__device__ float group_values(const GroupTiling& tiling) {
  return static_cast<float>(tiling.pixels.value() * tiling.group_channels.value());
}

/// The means of a group's parts are kept less this, so a large one loses nothing.
__device__ float group_pivot(const GroupNormArguments& args, int64_t sample, int64_t channel) {
  const GroupTiling& tiling = args.tiling;
  const int64_t channels = tiling.channels.value();
  const int64_t first = channel - tiling.group_channels.divide(channel).remainder;
  return pivot_of<1>(args.x, sample * tiling.pixels.value() * channels + first, tiling.pixels.value(),
                     channels)[0];
}

/// Each part's mean, and its sum of squares about that, by Welford's rule.
template <int width>
__device__ void part_moments(const GroupNormArguments& args) {
  const GroupTiling& tiling = args.tiling;
  for_each_part<width>(tiling, [&](int64_t i, int64_t sample, int64_t channel, int64_t offset, int64_t rows) {
    const Floats<width> pivot =
        each<width>([&](int lane) { return group_pivot(args, sample, channel + lane); });
    Floats<width> mean{};
    Floats<width> squares{};
    for (int row = 0; row < rows; ++row) {
      const Floats<width> x = load<width>(args.x, offset + row * tiling.channels.value());
      const float share = 1 / static_cast<float>(row + 1);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) {
        const float value = x[lane] - pivot[lane];
        const float step = value - mean[lane];
        mean[lane] += step * share;
        squares[lane] += step * (value - mean[lane]);
      }
    }
    pack_at<float, width>(tiling.partials[0], i) = mean;
    pack_at<float, width>(tiling.partials[1], i) = squares;
  });
}

template <int width>
__device__ void group_norm_values(const GroupNormArguments& args) {
  const GroupTiling& tiling = args.tiling;
  for_each_value<width>(tiling, [&](int64_t i, int64_t channel, const Pack<int64_t, width>& group) {
    const Floats<width> x = load<width>(args.x, i);
    const Floats<width> weight = load_or<width>(args.weight, channel, 1);
    const Floats<width> bias = load_or<width>(args.bias, channel, 0);
    store(args.y, i, each<width>([&](int lane) {
            return (x[lane] - tiling.terms[0][group[lane]]) * tiling.terms[1][group[lane]] * weight[lane] +
                   bias[lane];
          }));
  });
}

/// Each part's sums of dy, and of dy times the normalised x.
template <int width>
__device__ void part_products(const GroupNormGradArguments& args) {
  const GroupTiling& tiling = args.tiling;
  for_each_part<width>(tiling, [&](int64_t i, int64_t sample, int64_t channel, int64_t offset, int64_t rows) {
    const auto statistic = [&](const Buffer& values) {
      return each<width>([&](int lane) { return load(values, group_of(tiling, sample, channel + lane)); });
    };
    const Floats<width> mean = statistic(args.mean);
    Floats<width> sums{};
    Floats<width> products{};
    for (int row = 0; row < rows; ++row) {
      const Fetched<width> fetched = fetch<width>(args.x, offset + row * tiling.channels.value());
      const Floats<width> dy = load<width>(args.dy, offset + row * tiling.channels.value());
      const Floats<width> x = widen(args.x, fetched);
      sums += dy;
      products += each<width>([&](int lane) { return dy[lane] * (x[lane] - mean[lane]); });
    }
    const Floats<width> inverse_std = statistic(args.inverse_std);
    pack_at<float, width>(tiling.partials[0], i) = sums;
    pack_at<float, width>(tiling.partials[1], i) =
        each<width>([&](int lane) { return products[lane] * inverse_std[lane]; });
  });
}

template <int width>
__device__ void group_norm_gradients(const GroupNormGradArguments& args) {
  const GroupTiling& tiling = args.tiling;
  for_each_value<width>(tiling, [&](int64_t i, int64_t channel, const Pack<int64_t, width>& group) {
    const Fetched<width> fetched = fetch<width>(args.x, i);
    const Floats<width> dy = load<width>(args.dy, i);
    const Floats<width> x = widen(args.x, fetched);
    const Floats<width> weight = load_or<width>(args.weight, channel, 1);
    store(args.dx, i, each<width>([&](int lane) {
            const float inverse_std = load(args.inverse_std, group[lane]);
            const float normal = (x[lane] - load(args.mean, group[lane])) * inverse_std;
            return (dy[lane] * weight[lane] - tiling.terms[0][group[lane]] -
                    tiling.terms[1][group[lane]] * normal) *
                   inverse_std;
          }));
  });
}

}  // namespace

PLUMB_KERNEL_WIDTHS(sum_group_moments, GroupNormArguments, 256, part_moments);
PLUMB_KERNEL_WIDTHS(normalize_groups, GroupNormArguments, 256, group_norm_values);
PLUMB_KERNEL_WIDTHS(sum_group_products, GroupNormGradArguments, 256, part_products);
PLUMB_KERNEL_WIDTHS(differentiate_groups, GroupNormGradArguments, 256, group_norm_gradients);

PLUMB_KERNEL(find_group_statistics, GroupNormArguments, tile_threads) {
  const GroupTiling& tiling = args.tiling;
  for_each_row<1>(tiling.of_groups, [&](const RowLane<1>& share) {
    const auto average = [&](const auto& term) {
      LongSum<1> sum;
      for_partials(tiling, share, [&](int64_t i, int64_t part, int64_t /*channel*/) {
        sum +=
            {term(static_cast<float>(rows_in(tiling, part)), tiling.partials[0][i], tiling.partials[1][i])};
      });
      return share.sum(sum.total[0]) / group_values(tiling);
    };
    const float offset = average([](float rows, float mean, float /*squares*/) { return rows * mean; });
    const float variance = average([&](float rows, float mean, float squares) {
      return squares + rows * (mean - offset) * (mean - offset);
    });
    if (!share.leads()) return;
    const int64_t row = share.row();
    const float mean =
        offset + group_pivot(args, row / tiling.groups, row % tiling.groups * tiling.group_channels.value());
    const float inverse_std = 1 / sqrtf(variance + args.eps);
    tiling.terms[0][row] = mean;
    tiling.terms[1][row] = inverse_std;
    store_if_read(args.mean, row, Floats<1>{mean});
    store_if_read(args.inverse_std, row, Floats<1>{inverse_std});
  });
}

PLUMB_KERNEL(find_group_slopes, GroupNormGradArguments, tile_threads) {
  const GroupTiling& tiling = args.tiling;
  for_each_row<1>(tiling.of_groups, [&](const RowLane<1>& share) {
    LongSum<2> sums;
    for_partials(tiling, share, [&](int64_t i, int64_t /*part*/, int64_t channel) {
      const float weight = load_or<1>(args.weight, channel, 1)[0];
      sums += {tiling.partials[0][i] * weight, tiling.partials[1][i] * weight};
    });
    const float shift = share.sum(sums.total[0]) / group_values(tiling);
    const float slope = share.sum(sums.total[1]) / group_values(tiling);
    if (!share.leads()) return;
    tiling.terms[0][share.row()] = shift;
    tiling.terms[1][share.row()] = slope;
  });
  if (args.dweight.data == nullptr && args.dbias.data == nullptr) return;
  for_each_row<1>(args.of_channels, [&](const RowLane<1>& share) {
    LongSum<2> sums;
    share.for_columns([&](int64_t part) {
      const int64_t i = part * tiling.channels.value() + share.row();
      sums += {tiling.partials[0][i], tiling.partials[1][i]};
    });
    const Floats<1> dbias{share.sum(sums.total[0])};
    const Floats<1> dweight{share.sum(sums.total[1])};
    if (!share.leads()) return;
    store_if_read(args.dweight, share.row(), dweight);
    store_if_read(args.dbias, share.row(), dbias);
  });
}

}  // namespace plumb::cuda
