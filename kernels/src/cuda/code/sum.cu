#include "cuda/code/columns.cuh"
#include "cuda/code/sum.h"

namespace plumb::cuda {
namespace {

template <int width, DType type>
__device__ void sum_values(const SumArguments& args) {
  const ColumnShare<width> share(args.tiling);
  const int64_t first = args.kept.offset(share.column());
  const auto fetch_row = [&](int64_t row) {
    return fetch<width>(fixed<type>(args.x), first + args.summed.offset(row));
  };
  const auto add = [&](int64_t /*row*/, const Fetched<width>& x, ColumnSums<1, width>& sums) {
    sums.of[0] += widen(fixed<type>(args.x), x);
  };
  ColumnSums<1, width> totals;
  if (share.find_totals(totals, fetch_row, add) && share.leads())
    store(args.y, share.column(), each<width>([&](int lane) { return totals.of[0][lane] * args.scale; }));
}

}  // namespace

PLUMB_KERNEL_TYPES(sum_columns, SumArguments, tile_threads, 2, 1, sum_values);

}  // namespace plumb::cuda
