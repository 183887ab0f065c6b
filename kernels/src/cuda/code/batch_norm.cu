#include "cuda/code/columns.cuh"
#include "cuda/code/normalization.h"
#include "cuda/code/pivot.cuh"

namespace plumb::cuda {
namespace {

/// With one rounding, so that the gradient can tell exactly which results a ReLU let through.
__device__ float affine(float centred, float scale, float bias) { return fmaf(centred, scale, bias); }

template <int width>
struct Moments {
  Floats<width> mean, variance;
};

/// False in the first pass, which does not know them yet.
template <int width>
__device__ bool find_moments(const Buffer& input, const ColumnTiling& tiling, const ColumnShare<width>& share,
                             Moments<width>& moments) {
  const Floats<width> pivot = pivot_of<width>(input, share.column(), tiling.rows, tiling.columns);
  const auto fetch_row = [&](int64_t row) { return fetch<width>(input, share.offset(row)); };
  const auto add = [&](int64_t /*row*/, const Fetched<width>& fetched, ColumnSums<2, width>& sums) {
    const Floats<width> x = widen(input, fetched);
    sums.of[0] += each<width>([&](int lane) { return x[lane] - pivot[lane]; });
    sums.of[1] += each<width>([&](int lane) { return (x[lane] - pivot[lane]) * (x[lane] - pivot[lane]); });
  };
  ColumnSums<2, width> totals;
  if (!share.find_totals(totals, fetch_row, add)) return false;

  const auto rows = static_cast<float>(tiling.rows);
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

template <int width, DType type>
__device__ void batch_norm_values(const BatchNormArguments& args) {
  const ColumnShare<width> share(args.tiling);
  const int64_t column = share.column();
  const Buffer input = fixed<type>(args.x);
  const Epilogue epilogue = fixed<type>(args.epilogue);
  const bool training = args.tiling.pass != ColumnTiling::none;
  Moments<width> moments{};
  if (!training) {
    moments = {load<width>(args.running_mean, column), load<width>(args.running_var, column)};
  } else if (!find_moments(input, args.tiling, share, moments)) {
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
    FetchedEpilogue<width> extras;
  };
  share.sweep(
      [&](int64_t row) {
        return Row{fetch<width>(input, share.offset(row)), fetch<width>(epilogue, share.offset(row))};
      },
      [&](int64_t row, const Row& fetched) {
        const Floats<width> x = widen(input, fetched.x);
        const Floats<width> y = each<width>(
            [&](int lane) { return affine(x[lane] - moments.mean[lane], scale[lane], bias[lane]); });
        store(fixed<type>(args.y), share.offset(row), with_epilogue(y, epilogue, fetched.extras));
      });
}

/// One thread's share of a gradient.
template <int width, DType type>
class NormGradient {
 public:
  __device__ explicit NormGradient(const BatchNormGradArguments& args)
      : args_(args),
        share_(args.tiling),
        x_(fixed<type>(args.x)),
        dy_(fixed<type>(args.dy)),
        mean_(load<width>(args.mean, share_.column())) {}

  /// Of a norm with no ReLU after it.
  __device__ void plain() const {
    run(fixed<type>(args_.epilogue),
        [](const Floats<width>& dy, const Floats<width>& /*centred*/) { return dy; });
  }

  __device__ void through_relu() const {
    const Floats<width> bias = load<width>(args_.bias, share_.column());
    const Floats<width> scale = scales();
    run(Epilogue{}, [&](const Floats<width>& dy, const Floats<width>& centred) {
      return each<width>(
          [&](int lane) { return affine(centred[lane], scale[lane], bias[lane]) <= 0 ? 0 : dy[lane]; });
    });
  }

  /// The sums are taken of the passed values as they are stored, which are what the sweep then reads.
  __device__ void through_gate() const {
    const Epilogue relu_gradient = fixed<type>(args_.relu_gradient);
    const Buffer passed = fixed<type>(args_.passed);
    struct RowWithRelu {
      Row operands;
      FetchedEpilogue<width> extras;
    };
    const auto fetch_row = [&](int64_t row) {
      return RowWithRelu{fetch_from(dy_, row), fetch<width>(relu_gradient, share_.offset(row))};
    };
    const auto add = [&](int64_t row, const RowWithRelu& fetched, Sums& sums) {
      const Fetched<width> bits =
          narrow(passed, with_epilogue(widen(dy_, fetched.operands.dy), relu_gradient, fetched.extras));
      store(passed, share_.offset(row), bits);
      add_terms(widen(passed, bits), centred(fetched.operands), sums);
    };
    Sums totals;
    if (!share_.template find_totals<2>(totals, fetch_row, add)) return;
    conclude(totals, passed, Epilogue{},
             [](const Floats<width>& dy, const Floats<width>& /*centred*/) { return dy; });
  }

 private:
  /// Of dy times the centred values, and of dy.
  using Sums = ColumnSums<2, width>;

  struct Row {
    Fetched<width> dy, x;
  };

  __device__ Floats<width> scales() const {
    const Floats<width> inverse_std = load<width>(args_.inverse_std, share_.column());
    const Floats<width> weight = load<width>(args_.weight, share_.column());
    return each<width>([&](int lane) { return inverse_std[lane] * weight[lane]; });
  }

  __device__ Row fetch_from(const Buffer& dy, int64_t row) const {
    return {fetch<width>(dy, share_.offset(row)), fetch<width>(x_, share_.offset(row))};
  }

  __device__ Floats<width> centred(const Row& row) const {
    const Floats<width> x = widen(x_, row.x);
    return each<width>([&](int lane) { return x[lane] - mean_[lane]; });
  }

  __device__ static void add_terms(const Floats<width>& dy, const Floats<width>& centred, Sums& sums) {
    sums.of[0] += each<width>([&](int lane) { return dy[lane] * centred[lane]; });
    sums.of[1] += dy;
  }

  /// pass(dy, centred) gives the gradient that reaches the norm.
  template <class Pass>
  __device__ void run(const Epilogue& epilogue, const Pass& pass) const {
    const auto fetch_row = [&](int64_t row) { return fetch_from(dy_, row); };
    const auto add = [&](int64_t /*row*/, const Row& fetched, Sums& sums) {
      const Floats<width> x = centred(fetched);
      add_terms(pass(widen(dy_, fetched.dy), x), x, sums);
    };
    Sums totals;
    if (share_.find_totals(totals, fetch_row, add)) conclude(totals, dy_, epilogue, pass);
  }

  /// Writes the three gradients.
  template <class Pass>
  __device__ void conclude(const Sums& totals, const Buffer& source, const Epilogue& epilogue,
                           const Pass& pass) const {
    const int64_t column = share_.column();
    const Floats<width> inverse_std = load<width>(args_.inverse_std, column);
    Floats<width> dweight = each<width>([&](int lane) { return totals.of[0][lane] * inverse_std[lane]; });
    Floats<width> dbias = totals.of[1];
    if (share_.leads()) {
      store_if_read(args_.dweight, column, dweight);
      store_if_read(args_.dbias, column, dbias);
    }
    if (args_.dx.data == nullptr) return;

    const bool is_given = args_.mean_dweight.data != nullptr;
    if (is_given) {
      dweight = load<width>(args_.mean_dweight, column);
      dbias = load<width>(args_.mean_dbias, column);
    }
    const auto rows = static_cast<float>(is_given ? 1 : args_.tiling.rows);
    const Floats<width> slope =
        each<width>([&](int lane) { return dweight[lane] / rows * inverse_std[lane]; });
    const Floats<width> shift = each<width>([&](int lane) { return dbias[lane] / rows; });
    const Floats<width> scale = scales();
    struct RowWithExtras {
      Row operands;
      FetchedEpilogue<width> extras;
    };
    share_.sweep(
        [&](int64_t row) {
          return RowWithExtras{fetch_from(source, row), fetch<width>(epilogue, share_.offset(row))};
        },
        [&](int64_t row, const RowWithExtras& fetched) {
          const Floats<width> x = centred(fetched.operands);
          const Floats<width> dy = pass(widen(source, fetched.operands.dy), x);
          const Floats<width> dx = each<width>([&](int lane) {
            const float correction = args_.through_statistics ? shift[lane] + slope[lane] * x[lane] : 0;
            return (dy[lane] - correction) * scale[lane];
          });
          store(fixed<type>(args_.dx), share_.offset(row), with_epilogue(dx, epilogue, fetched.extras));
        });
  }

  const BatchNormGradArguments& args_;
  ColumnShare<width> share_;
  Buffer x_, dy_;
  Floats<width> mean_;
};

template <int width, DType type>
__device__ void batch_norm_gradients(const BatchNormGradArguments& args) {
  const NormGradient<width, type> gradient(args);
  if (args.bias.data != nullptr) {
    gradient.through_relu();
  } else if (args.passed.data != nullptr) {
    gradient.through_gate();
  } else {
    gradient.plain();
  }
}

}  // namespace

PLUMB_KERNEL_TYPES(normalize_columns, BatchNormArguments, tile_threads, 2, 1, batch_norm_values);
// One block to a multiprocessor has as many loads under way as two of a kernel that reads one tensor.
PLUMB_KERNEL_TYPES(differentiate_columns, BatchNormGradArguments, tile_threads, 1, 1, batch_norm_gradients);

}  // namespace plumb::cuda
