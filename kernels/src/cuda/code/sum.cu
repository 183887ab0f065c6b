#include "cuda/code/columns.cuh"
#include "cuda/code/sum.h"

namespace plumb::cuda {
namespace {

template <int width, DType type>
__device__ void sum_values(const SumArguments& args) {
  const ColumnShare<width> share(args.tiling);
  const int64_t first = args.kept.offset(share.column());
  const bool is_plain = args.summed.rank == 1;
  const int64_t stride = args.summed.axes[0].stride;
  const auto fetch_row = [&](int64_t row) {
    return fetch<width>(fixed<type>(args.x), first + (is_plain ? row * stride : args.summed.offset(row)));
  };
  const auto add = [&](int64_t /*row*/, const Fetched<width>& x, ForColumns<1, width>& sums) {
    sums.of[0] += widen(fixed<type>(args.x), x);
  };
  const float total = share.template find_totals<1, 4>(fetch_row, add)[0];
  if (share.concludes() && share.leads()) store(args.y, share.own_column(), total * args.scale);
}

}  // namespace

PLUMB_KERNEL_TYPES(sum_columns, SumArguments, tile_threads, 2, 2, sum_values);

}  // namespace plumb::cuda
