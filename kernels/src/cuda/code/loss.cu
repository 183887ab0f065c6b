#include "cuda/code/loss.h"
#include "cuda/code/rows.cuh"

namespace plumb::cuda {
namespace {

__device__ void store_share(const Buffer& shares, double thread_total, int64_t terms) {
  const float share = block_sum(static_cast<float>(thread_total / static_cast<double>(terms)));
  if (threadIdx.x == 0) store(shares, blockIdx.x, share);
}

template <int width>
__device__ void cross_entropy_values(const CrossEntropyArguments& args) {
  const float per_row = 1 / static_cast<float>(args.tiling.rows);
  double loss = 0;
  for_each_row<width>(args.tiling, [&](const RowLane<width>& share) {
    const int64_t label = args.labels[share.row()];
    const bool known = label >= 0 && label < args.tiling.columns;
    const auto for_logits = [&](const auto& use) {
      share.for_columns([&](int64_t column) {
        const Floats<width> logits = load<width>(args.logits, share.offset(column));
#pragma unroll
        for (int lane = 0; lane < width; ++lane) use(logits[lane]);
      });
    };
    // The maximum passes over a NaN, but the total does not.
    float largest = -INFINITY;
    for_logits([&](float logit) { largest = fmaxf(largest, logit); });
    largest = share.largest(largest);
    LongSum<1> own{{known ? 0 : NAN}};
    for_logits([&](float logit) { own += {expf(logit - largest)}; });
    const float total = share.sum(own.total[0]);

    if (share.leads()) loss += logf(total) + (largest - load(args.logits, share.offset(known ? label : 0)));
    if (args.gradient.data == nullptr) return;
    const float inverse_total = 1 / total;
    share.for_columns([&](int64_t column) {
      const Floats<width> logits = load<width>(args.logits, share.offset(column));
      store(args.gradient, share.offset(column), each<width>([&](int lane) {
              return (expf(logits[lane] - largest) * inverse_total - (column + lane == label ? 1.0F : 0.0F)) *
                     per_row;
            }));
    });
  });
  store_share(args.shares, loss, args.tiling.rows);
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

PLUMB_KERNEL_WIDTHS(cross_entropy_rows, CrossEntropyArguments, tile_threads, cross_entropy_values);
PLUMB_KERNEL_WIDTHS(squared_errors, SquaredErrorArguments, tile_threads, squared_error_values);

}  // namespace plumb::cuda
