#include "cuda/code/columns.cuh"
#include "cuda/code/normalization.h"
#include "cuda/code/pivot.cuh"
#include "cuda/code/rows.cuh"

namespace plumb::cuda {
namespace {

template <int width>
__device__ Floats<width> normalized(const Floats<width>& x, float mean, float inverse_std) {
  return each<width>([&](int lane) { return (x[lane] - mean) * inverse_std; });
}

/// A row is read three times, the last two from the cache.
template <int width>
__device__ void layer_norm_values(const LayerNormArguments& args) {
  const auto columns = static_cast<float>(args.tiling.columns);
  for_each_row<width>(args.tiling, [&](const RowLane<width>& share) {
    const auto average = [&](const auto& term) {
      LongSum<1> sum;
      share.for_columns([&](int64_t column) {
        const Floats<width> x = load<width>(args.x, share.offset(column));
        sum += {sum_of(each<width>([&](int lane) { return term(x[lane]); }))};
      });
      return share.sum(sum.total[0]) / columns;
    };
    float mean = 0;
    if (args.centered) {
      const float pivot = pivot_of<1>(args.x, share.offset(0), args.tiling.columns, 1)[0];
      mean = pivot + average([&](float x) { return x - pivot; });
    }
    const float inverse_std = 1 / sqrtf(average([&](float x) { return (x - mean) * (x - mean); }) + args.eps);
    if (share.leads()) {
      store_if_read(args.mean, share.row(), Floats<1>{mean});
      store_if_read(args.inverse_std, share.row(), Floats<1>{inverse_std});
    }
    share.for_columns([&](int64_t column) {
      const Floats<width> normals = normalized(load<width>(args.x, share.offset(column)), mean, inverse_std);
      const Floats<width> weight = load_or<width>(args.weight, column, 1);
      const Floats<width> bias = load_or<width>(args.bias, column, 0);
      store_if_read(args.y, share.offset(column),
                    each<width>([&](int lane) { return normals[lane] * weight[lane] + bias[lane]; }));
    });
  });
}

template <int width>
__device__ void layer_norm_input_gradients(const RowGradArguments& args) {
  const auto columns = static_cast<float>(args.tiling.columns);
  for_each_row<width>(args.tiling, [&](const RowLane<width>& share) {
    const float mean = load(args.mean, share.row());
    const float inverse_std = load(args.inverse_std, share.row());
    const auto for_terms = [&](const auto& use) {
      share.for_columns([&](int64_t column) {
        const Fetched<width> x = fetch<width>(args.x, share.offset(column));
        const Fetched<width> fetched_dy = fetch<width>(args.dy, share.offset(column));
        const Floats<width> weight = load_or<width>(args.weight, column, 1);
        const Floats<width> dy = widen(args.dy, fetched_dy);
        use(column, normalized(widen(args.x, x), mean, inverse_std),
            each<width>([&](int lane) { return dy[lane] * weight[lane]; }));
      });
    };
    LongSum<2> sums;
    for_terms([&](int64_t /*column*/, const Floats<width>& normals, const Floats<width>& dnormals) {
      sums +=
          {sum_of(dnormals), sum_of(each<width>([&](int lane) { return dnormals[lane] * normals[lane]; }))};
    });
    const float shift = args.centered ? share.sum(sums.total[0]) / columns : 0;
    const float slope = share.sum(sums.total[1]) / columns;
    for_terms([&](int64_t column, const Floats<width>& normals, const Floats<width>& dnormals) {
      const Floats<width> addend = load_or<width>(args.addend, share.offset(column), 0);
      store(args.dx, share.offset(column), each<width>([&](int lane) {
              return (dnormals[lane] - shift - slope * normals[lane]) * inverse_std + addend[lane];
            }));
    });
  });
}

template <int width>
__device__ void layer_norm_weight_gradients(const RowWeightGradArguments& args) {
  const ColumnShare<width> share(args.tiling);
  struct Row {
    Fetched<width> dy, x;
    Fetched<1> mean, inverse_std;
  };
  const auto fetch_row = [&](int64_t row) {
    return Row{fetch<width>(args.dy, share.offset(row)), fetch<width>(args.x, share.offset(row)),
               fetch<1>(args.mean, row), fetch<1>(args.inverse_std, row)};
  };
  const auto add = [&](int64_t /*row*/, const Row& fetched, ForColumns<2, width>& sums) {
    const Floats<width> dy = widen(args.dy, fetched.dy);
    const Floats<width> normals = normalized(widen(args.x, fetched.x), widen(args.mean, fetched.mean)[0],
                                             widen(args.inverse_std, fetched.inverse_std)[0]);
    sums.of[0] += each<width>([&](int lane) { return dy[lane] * normals[lane]; });
    sums.of[1] += dy;
  };
  const Floats<2> totals = share.template find_totals<2, 4>(fetch_row, add);
  if (!share.concludes() || !share.leads()) return;
  store_if_read(args.dweight, share.own_column(), Floats<1>{totals[0]});
  store_if_read(args.dbias, share.own_column(), Floats<1>{totals[1]});
}

}  // namespace

PLUMB_KERNEL_WIDTHS(normalize_rows, LayerNormArguments, tile_threads, layer_norm_values);
PLUMB_KERNEL_WIDTHS(differentiate_rows, RowGradArguments, tile_threads, layer_norm_input_gradients);
PLUMB_KERNEL_WIDTHS(differentiate_row_weights, RowWeightGradArguments, tile_threads,
                    layer_norm_weight_gradients);

}  // namespace plumb::cuda
