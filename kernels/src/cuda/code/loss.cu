#include <cfloat>

#include "cuda/code/loss.h"
#include "cuda/code/rows.cuh"

namespace plumb::cuda {
namespace {

__device__ void store_share(const Buffer& shares, double thread_total, int64_t terms) {
  const float share = block_sum(static_cast<float>(thread_total / static_cast<double>(terms)));
  if (threadIdx.x == 0) store(shares, blockIdx.x, share);
}

__device__ bool is_ignored(const CrossEntropyArguments& args, int64_t label) {
  return args.ignores && label == args.ignore_index;
}

__device__ bool is_class(const CrossEntropyArguments& args, int64_t label) {
  return label >= 0 && label < args.tiling.columns;
}

__device__ float weight_of(const CrossEntropyArguments& args, int64_t label) {
  return is_class(args, label) ? load_or<1>(args.weight, label, 1)[0] : 1;
}

/// The total weight of this block's share of the labels.
__device__ double weigh_share(const CrossEntropyArguments& args) {
  double weight = 0;
  for_each_pack<1>(args.tiling.rows, [&](int64_t row) {
    if (!is_ignored(args, args.labels[row])) weight += weight_of(args, args.labels[row]);
  });
  return block_sum(weight);
}

/// They are volatile because other blocks of this launch may have written them.
__device__ double add_up(const volatile double* values, unsigned count) {
  double total = 0;
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) total += values[i];
  return block_sum(total);
}

__device__ double weigh_all(const CrossEntropyArguments& args) {
  if (!args.ignores && args.weight.data == nullptr) return static_cast<double>(args.tiling.rows);
  return args.weighing_blocks > 0 ? add_up(args.block_weights, args.weighing_blocks) : weigh_share(args);
}

/// The order of the sum is fixed, whichever block ends last.
__device__ void store_totals(const CrossEntropyArguments& args, double thread_loss, double weight) {
  double loss = block_sum(thread_loss);
  if (gridDim.x > 1) {
    __shared__ bool ends_last;
    if (threadIdx.x == 0) {
      args.block_losses[blockIdx.x] = loss;
      __threadfence();
      ends_last = atomicAdd(args.ended_blocks, 1U) == gridDim.x - 1;
      __threadfence();
    }
    __syncthreads();
    if (!ends_last) return;
    loss = add_up(args.block_losses, gridDim.x);
  }
  if (threadIdx.x != 0) return;
  const auto total = static_cast<float>(loss);
  const auto divisor = static_cast<float>(weight);
  store_if_read(args.loss, 0, Floats<1>{args.averages ? total / divisor : total});
  store_if_read(args.total_weight, 0, Floats<1>{divisor});
  store_if_read(args.total_loss, 0, Floats<1>{total});
}

/// A row's largest logit, and the sum of its exponentials about that, from one reading.
template <int width>
__device__ Floats<2> softmax_terms(const Buffer& logits, const RowLane<width>& share) {
  // It is finite so that a thread with only -inf has a sum of 0. It passes over a NaN, but the sum does not.
  float own_largest = -FLT_MAX;
  LongSum<1> own;
  share.for_values(logits, [&](int64_t /*column*/, const Floats<width>& values) {
    float largest = own_largest;
#pragma unroll
    for (int lane = 0; lane < width; ++lane) largest = fmaxf(largest, values[lane]);
    if (largest > own_largest) {
      const float shrink = expf(own_largest - largest);
      own.total[0] *= shrink;
      own.lost[0] *= shrink;
      own_largest = largest;
    }
    own += {sum_of(each<width>([&](int lane) { return expf(values[lane] - largest); }))};
  });
  const float largest = share.largest(own_largest);
  return {largest, share.sum(own.total[0] * expf(own_largest - largest))};
}

template <int width>
__device__ void cross_entropy_values(const CrossEntropyArguments& args) {
  const double total_weight = weigh_all(args);
  const float scale = args.averages ? 1 / static_cast<float>(total_weight) : 1;
  const float on_each = args.smoothing / static_cast<float>(args.tiling.columns);
  double thread_loss = 0;
  for_each_row<width>(args.tiling, [&](const RowLane<width>& share) {
    const int64_t label = args.labels[share.row()];
    const bool ignored = is_ignored(args, label);
    const Floats<2> softmax = softmax_terms(args.logits, share);
    const float largest = softmax[0];
    const float total = ignored || is_class(args, label) ? softmax[1] : NAN;
    const float on_label = (1 - args.smoothing) * weight_of(args, label);

    float on_all = on_label;
    float gap = 0;
    if (args.smoothing > 0) {
      LongSum<2> sums;
      share.for_columns([&](int64_t column) {
        const Floats<width> logits = load<width>(args.logits, share.offset(column));
        const Floats<width> weight = load_or<width>(args.weight, column, 1);
        sums += {sum_of(weight),
                 sum_of(each<width>([&](int lane) { return weight[lane] * (largest - logits[lane]); }))};
      });
      on_all += on_each * share.sum(sums.total[0]);
      gap = on_each * share.sum(sums.total[1]);
    }
    if (share.leads()) {
      gap += on_label * (largest - load(args.logits, share.offset(is_class(args, label) ? label : 0)));
      const float loss = ignored ? 0 : on_all * logf(total) + gap;
      store_if_read(args.row_losses, share.row(), Floats<1>{loss});
      thread_loss += loss;
    }

    if (args.gradient.data == nullptr) return;
    const float row_scale = ignored ? 0 : scale;
    const float slope = on_all / total;
    share.for_values(args.logits, [&](int64_t column, const Floats<width>& logits) {
      const Floats<width> weight = load_or<width>(args.smoothing > 0 ? args.weight : Buffer{}, column, 1);
      store(args.gradient, share.offset(column), each<width>([&](int lane) {
              const float wanted = on_each * weight[lane] + (column + lane == label ? on_label : 0);
              return (expf(logits[lane] - largest) * slope - wanted) * row_scale;
            }));
    });
  });
  store_totals(args, thread_loss, total_weight);
}

template <int width>
__device__ void squared_error_values(const SquaredErrorArguments& args) {
  const float slope = 2 / static_cast<float>(args.count);
  double loss = 0;
  for_each_pack<width>(args.count, [&](int64_t i) {
    const Fetched<width> fetched = fetch<width>(args.prediction, i);
    const Floats<width> target = load<width>(args.target, i);
    const Floats<width> prediction = widen(args.prediction, fetched);
    const Floats<width> error = each<width>([&](int lane) { return prediction[lane] - target[lane]; });
    loss += sum_of(each<width>([&](int lane) { return error[lane] * error[lane]; }));
    store_if_read(args.gradient, i, each<width>([&](int lane) { return slope * error[lane]; }));
  });
  store_share(args.shares, loss, args.count);
}

}  // namespace

PLUMB_KERNEL(weigh_labels, CrossEntropyArguments, tile_threads) {
  const double weight = weigh_share(args);
  if (threadIdx.x == 0) args.block_weights[blockIdx.x] = weight;
  if (thread_in_grid() == 0) *args.ended_blocks = 0;
}

PLUMB_KERNEL_WIDTHS(cross_entropy_rows, CrossEntropyArguments, tile_threads, cross_entropy_values);
PLUMB_KERNEL_WIDTHS(squared_errors, SquaredErrorArguments, tile_threads, squared_error_values);

}  // namespace plumb::cuda
