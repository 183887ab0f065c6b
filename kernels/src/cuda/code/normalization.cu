#include "cuda/code/columns.cuh"
#include "cuda/code/normalization.h"
#include "cuda/code/rows.cuh"

namespace plumb::cuda {
namespace {

/// A value near the mean of `count` values that are `stride` apart: sums taken about it do not cancel. It is
/// the median of three, so that one outlier cannot lead it astray.
template <int width>
__device__ Floats<width> pivot_of(const Buffer& x, int64_t first, int64_t count, int64_t stride) {
  const Fetched<width> fetched[] = {fetch<width>(x, first), fetch<width>(x, first + count / 2 * stride),
                                    fetch<width>(x, first + (count - 1) * stride)};
  const Floats<width> a = widen(x, fetched[0]);
  const Floats<width> b = widen(x, fetched[1]);
  const Floats<width> c = widen(x, fetched[2]);
  return each<width>([&](int lane) {
    const float median = fmaxf(fminf(a[lane], b[lane]), fminf(fmaxf(a[lane], b[lane]), c[lane]));
    return std::isfinite(median) ? median : 0;
  });
}

template <int width>
struct Moments {
  Floats<width> mean, variance;
};

/// False in the first pass, which does not know them yet.
template <int width>
__device__ bool find_moments(const BatchNormArguments& args, const ColumnShare<width>& share,
                             Moments<width>& moments) {
  const Floats<width> pivot = pivot_of<width>(args.x, share.column(), args.tiling.rows, args.tiling.columns);
  const auto fetch_row = [&](int64_t row) { return fetch<width>(args.x, share.offset(row)); };
  const auto add = [&](int64_t /*row*/, const Fetched<width>& fetched, ColumnSums<2, width>& sums) {
    const Floats<width> x = widen(args.x, fetched);
    sums.of[0] += each<width>([&](int lane) { return x[lane] - pivot[lane]; });
    sums.of[1] += each<width>([&](int lane) { return (x[lane] - pivot[lane]) * (x[lane] - pivot[lane]); });
  };
  ColumnSums<2, width> totals;
  if (!share.find_totals(totals, fetch_row, add)) return false;

  const auto rows = static_cast<float>(args.tiling.rows);
#pragma unroll
  for (int lane = 0; lane < width; ++lane) {
    const float shift = totals.of[0][lane] / rows;
    const float variance = totals.of[1][lane] / rows - shift * shift;
    moments.mean[lane] = pivot[lane] + shift;
    moments.variance[lane] = variance < 0 ? 0 : variance;
  }
  return true;
}

template <int width>
__device__ void blend(const Buffer& running, int64_t column, float momentum, const Floats<width>& batch,
                      float correction) {
  const Floats<width> old = load<width>(running, column);
  store(running, column, each<width>([&](int lane) {
          return (1 - momentum) * old[lane] + momentum * correction * batch[lane];
        }));
}

template <int width>
__device__ void batch_norm_values(const BatchNormArguments& args) {
  const ColumnShare<width> share(args.tiling);
  const int64_t column = share.column();
  const bool training = args.tiling.pass != ColumnTiling::none;
  Moments<width> moments{};
  if (!training) {
    moments = {load<width>(args.running_mean, column), load<width>(args.running_var, column)};
  } else if (!find_moments(args, share, moments)) {
    return;
  }
  const Floats<width> inverse_std =
      each<width>([&](int lane) { return 1 / sqrtf(moments.variance[lane] + args.eps); });
  if (share.leads()) {
    store_if_read(args.mean, column, moments.mean);
    store_if_read(args.inverse_std, column, inverse_std);
  }
  if (share.leads() && training) {
    const auto rows = static_cast<float>(args.tiling.rows);
    blend(args.running_mean, column, args.momentum, moments.mean, 1);
    blend(args.running_var, column, args.momentum, moments.variance, rows / (rows - 1));
  }
  if (args.y.data == nullptr) return;

  const Floats<width> weight = load<width>(args.weight, column);
  const Floats<width> bias = load<width>(args.bias, column);
  const Floats<width> scale = each<width>([&](int lane) { return inverse_std[lane] * weight[lane]; });
  struct Row {
    Fetched<width> x;
    FetchedFinish<width> finish;
  };
  share.sweep(
      [&](int64_t row) {
        return Row{fetch<width>(args.x, share.offset(row)), fetch<width>(args.finish, share.offset(row))};
      },
      [&](int64_t row, const Row& fetched) {
        const Floats<width> x = widen(args.x, fetched.x);
        const Floats<width> y =
            each<width>([&](int lane) { return (x[lane] - moments.mean[lane]) * scale[lane] + bias[lane]; });
        store(args.y, share.offset(row), finished(y, args.finish, fetched.finish));
      });
}

template <int width>
struct GradientRow {
  Fetched<width> dy, x;
};

template <int width>
__device__ GradientRow<width> fetch_gradient(const NormGradOperands& args, int64_t offset) {
  return {fetch<width>(args.dy, offset), fetch<width>(args.x, offset)};
}

/// Finds `dweight` and `dbias`, in that order, and writes them. normal(row, x) gives the normalised values.
/// False in the first pass.
template <int width, class Normal>
__device__ bool find_weight_gradients(const ColumnGradArguments& args, const ColumnShare<width>& share,
                                      const Normal& normal, ColumnSums<2, width>& totals) {
  const auto fetch_row = [&](int64_t row) { return fetch_gradient<width>(args, share.offset(row)); };
  const auto add = [&](int64_t row, const GradientRow<width>& fetched, ColumnSums<2, width>& sums) {
    const Floats<width> dy = widen(args.dy, fetched.dy);
    const Floats<width> normals = normal(row, widen(args.x, fetched.x));
    sums.of[0] += each<width>([&](int lane) { return dy[lane] * normals[lane]; });
    sums.of[1] += dy;
  };
  if (!share.find_totals(totals, fetch_row, add)) return false;
  if (share.leads()) {
    store_if_read(args.dweight, share.column(), totals.of[0]);
    store_if_read(args.dbias, share.column(), totals.of[1]);
  }
  return true;
}

template <int width>
__device__ void batch_norm_gradients(const ColumnGradArguments& args) {
  const ColumnShare<width> share(args.tiling);
  const Floats<width> mean = load<width>(args.mean, share.column());
  const Floats<width> inverse_std = load<width>(args.inverse_std, share.column());
  const auto normal = [&](int64_t /*row*/, const Floats<width>& x) {
    return each<width>([&](int lane) { return (x[lane] - mean[lane]) * inverse_std[lane]; });
  };
  ColumnSums<2, width> totals;
  if (!find_weight_gradients(args, share, normal, totals) || args.dx.data == nullptr) return;

  const bool is_given = args.mean_dweight.data != nullptr;
  if (is_given) {
    totals.of[0] = load<width>(args.mean_dweight, share.column());
    totals.of[1] = load<width>(args.mean_dbias, share.column());
  }
  const auto rows = static_cast<float>(is_given ? 1 : args.tiling.rows);
  const Floats<width> weight = load<width>(args.weight, share.column());
  const Floats<width> scale = each<width>([&](int lane) { return inverse_std[lane] * weight[lane]; });
  const Floats<width> slope =
      each<width>([&](int lane) { return totals.of[0][lane] / rows * inverse_std[lane]; });
  const Floats<width> shift = each<width>([&](int lane) { return totals.of[1][lane] / rows; });
  struct Row {
    GradientRow<width> operands;
    FetchedFinish<width> finish;
  };
  share.sweep(
      [&](int64_t row) {
        return Row{fetch_gradient<width>(args, share.offset(row)),
                   fetch<width>(args.finish, share.offset(row))};
      },
      [&](int64_t row, const Row& fetched) {
        const Floats<width> dy = widen(args.dy, fetched.operands.dy);
        const Floats<width> x = widen(args.x, fetched.operands.x);
        const Floats<width> dx = each<width>([&](int lane) {
          const float correction =
              args.through_statistics ? shift[lane] + slope[lane] * (x[lane] - mean[lane]) : 0;
          return (dy[lane] - correction) * scale[lane];
        });
        store(args.dx, share.offset(row), finished(dx, args.finish, fetched.finish));
      });
}

template <int width>
__device__ Floats<width> normalized(const Floats<width>& x, float mean, float inverse_std) {
  return each<width>([&](int lane) { return (x[lane] - mean) * inverse_std; });
}

/// A row is read three times, the last two from the cache.
template <int width>
__device__ void layer_norm_values(const LayerNormArguments& args) {
  const auto columns = static_cast<float>(args.tiling.columns);
  for_each_row<width>(args.tiling, [&](const RowShare<width>& share) {
    const auto average = [&](const auto& term) {
      float total = 0;
      share.for_columns([&](int64_t column) {
        const Floats<width> x = load<width>(args.x, share.offset(column));
        total += sum_of(each<width>([&](int lane) { return term(x[lane]); }));
      });
      return share.sum(total) / columns;
    };
    const float pivot = pivot_of<1>(args.x, share.offset(0), args.tiling.columns, 1)[0];
    const float mean = pivot + average([&](float x) { return x - pivot; });
    const float inverse_std = 1 / sqrtf(average([&](float x) { return (x - mean) * (x - mean); }) + args.eps);
    if (share.leads()) {
      store_if_read(args.mean, share.row(), Floats<1>{mean});
      store_if_read(args.inverse_std, share.row(), Floats<1>{inverse_std});
    }
    share.for_columns([&](int64_t column) {
      const Floats<width> normals = normalized(load<width>(args.x, share.offset(column)), mean, inverse_std);
      const Floats<width> weight = load<width>(args.weight, column);
      const Floats<width> bias = load<width>(args.bias, column);
      store_if_read(args.y, share.offset(column),
                    each<width>([&](int lane) { return normals[lane] * weight[lane] + bias[lane]; }));
    });
  });
}

template <int width>
__device__ void layer_norm_input_gradients(const RowGradArguments& args) {
  const auto columns = static_cast<float>(args.tiling.columns);
  for_each_row<width>(args.tiling, [&](const RowShare<width>& share) {
    const float mean = load(args.mean, share.row());
    const float inverse_std = load(args.inverse_std, share.row());
    const auto for_terms = [&](const auto& use) {
      share.for_columns([&](int64_t column) {
        const GradientRow<width> fetched = fetch_gradient<width>(args, share.offset(column));
        const Floats<width> weight = load<width>(args.weight, column);
        const Floats<width> dy = widen(args.dy, fetched.dy);
        use(column, normalized(widen(args.x, fetched.x), mean, inverse_std),
            each<width>([&](int lane) { return dy[lane] * weight[lane]; }));
      });
    };
    float shift = 0;
    float slope = 0;
    for_terms([&](int64_t /*column*/, const Floats<width>& normals, const Floats<width>& dnormals) {
      shift += sum_of(dnormals);
      slope += sum_of(each<width>([&](int lane) { return dnormals[lane] * normals[lane]; }));
    });
    shift = share.sum(shift) / columns;
    slope = share.sum(slope) / columns;
    for_terms([&](int64_t column, const Floats<width>& normals, const Floats<width>& dnormals) {
      store(args.dx, share.offset(column), each<width>([&](int lane) {
              return (dnormals[lane] - shift - slope * normals[lane]) * inverse_std;
            }));
    });
  });
}

template <int width>
__device__ void layer_norm_weight_gradients(const ColumnGradArguments& args) {
  const auto normal = [&](int64_t row, const Floats<width>& x) {
    return normalized(x, load(args.mean, row), load(args.inverse_std, row));
  };
  ColumnSums<2, width> totals;
  find_weight_gradients(args, ColumnShare<width>(args.tiling), normal, totals);
}

}  // namespace

PLUMB_KERNEL_WIDTHS(normalize_columns, BatchNormArguments, tile_threads, batch_norm_values);
PLUMB_KERNEL_WIDTHS(differentiate_columns, ColumnGradArguments, tile_threads, batch_norm_gradients);
PLUMB_KERNEL_WIDTHS(normalize_rows, LayerNormArguments, tile_threads, layer_norm_values);
PLUMB_KERNEL_WIDTHS(differentiate_rows, RowGradArguments, tile_threads, layer_norm_input_gradients);
PLUMB_KERNEL_WIDTHS(differentiate_row_weights, ColumnGradArguments, tile_threads,
                    layer_norm_weight_gradients);

}  // namespace plumb::cuda
