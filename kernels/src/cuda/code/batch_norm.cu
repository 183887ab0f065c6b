#include "cuda/code/columns.cuh"
#include "cuda/code/normalization.h"
#include "cuda/code/pivot.cuh"

namespace plumb::cuda {
namespace {

/// With one rounding, so that the gradient can tell exactly which results a ReLU let through.
__device__ float affine(float centred, float scale, float bias) { return fmaf(centred, scale, bias); }

/// What the owner of a column reads. It does so ahead of the sums, which then hide the wait.
struct NormColumn {
  float weight, bias, running_mean, running_var, pivot;
};

template <int width, DType type>
__device__ void batch_norm_values(const BatchNormArguments& args) {
  const ColumnTiling& tiling = args.tiling;
  const ColumnShare<width> share(tiling);
  const Buffer input = fixed<type>(args.x);
  const bool training = tiling.pass != ColumnTiling::none;
  const int64_t column = share.own_column();
  NormColumn own{};
  if (share.concludes() && share.owns()) {
    own = {load(args.weight, column), load(args.bias, column), load(args.running_mean, column),
           load(args.running_var, column), pivot_of<1>(input, column, tiling.rows, tiling.columns)[0]};
  }
  Floats<width> pivot{};
  if (training && tiling.pass != ColumnTiling::second)
    pivot = pivot_of<width>(input, share.column(), tiling.rows, tiling.columns);
  const Floats<2> totals = share.template find_totals<2, 4>(
      [&](int64_t row) { return fetch<width>(input, share.offset(row)); },
      [&](int64_t /*row*/, const Fetched<width>& fetched, ForColumns<2, width>& sums) {
        const Floats<width> x = widen(input, fetched);
        sums.of[0] += each<width>([&](int lane) { return x[lane] - pivot[lane]; });
        sums.of[1] +=
            each<width>([&](int lane) { return (x[lane] - pivot[lane]) * (x[lane] - pivot[lane]); });
      });
  if (!share.concludes()) return;

  Floats<3> terms{};
  if (share.owns()) {
    const auto rows = static_cast<float>(tiling.rows);
    const float shift = totals[0] / rows;
    const float spread = totals[1] / rows - shift * shift;
    const float mean = training ? own.pivot + shift : own.running_mean;
    const float variance = !training ? own.running_var : spread < 0 ? 0 : spread;
    const float inverse_std = 1 / sqrtf(variance + args.eps);
    terms = {mean, inverse_std * own.weight, own.bias};
    if (share.leads()) {
      store_if_read(args.mean, column, Floats<1>{mean});
      store_if_read(args.inverse_std, column, Floats<1>{inverse_std});
    }
    if (share.leads() && training) {
      const float kept = 1 - args.momentum;
      store(args.running_mean, column, kept * own.running_mean + args.momentum * mean);
      store(args.running_var, column,
            kept * own.running_var + args.momentum * (rows / (rows - 1)) * variance);
    }
  }
  if (args.y.data == nullptr) return;

  const ForColumns<3, width> of_columns = share.from_owners(terms);
  const auto sweep = [&]<int batch>(const Epilogue& epilogue) {
    struct Row {
      Fetched<width> x;
      FetchedEpilogue<width> extras;
    };
    share.template sweep<batch>(
        [&](int64_t row) {
          return Row{fetch<width>(input, share.offset(row)), fetch<width>(epilogue, share.offset(row))};
        },
        [&](int64_t row, const Row& fetched) {
          const auto& [mean, scale, bias] = of_columns.of;
          Floats<width> y = widen(input, fetched.x);
          for (int lane = 0; lane < width; ++lane)
            y[lane] = affine(y[lane] - mean[lane], scale[lane], bias[lane]);
          store(fixed<type>(args.y), share.offset(row), with_epilogue(y, epilogue, fetched.extras));
        });
  };
  if (args.epilogue.addend.data == nullptr && args.epilogue.relu_output.data == nullptr) {
    sweep.template operator()<4>({.relu = args.epilogue.relu});
  } else {
    sweep.template operator()<2>(fixed<type>(args.epilogue));
  }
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
        mean_(load<width>(args.mean, share_.column())) {
    if (!share_.concludes() || !share_.owns()) return;
    own_inverse_std_ = load(args.inverse_std, share_.own_column());
    own_weight_ = load(args.weight, share_.own_column());
  }

  /// Of a norm with no ReLU after it.
  __device__ void plain() const {
    const auto pass = [](const Floats<width>& dy, const Floats<width>& /*centred*/) { return dy; };
    conclude<2>(totals_of(pass), dy_, fixed<type>(args_.epilogue), pass);
  }

  __device__ void through_relu() const {
    const Floats<width> bias = load<width>(args_.bias, share_.column());
    const Floats<width> inverse_std = load<width>(args_.inverse_std, share_.column());
    const Floats<width> weight = load<width>(args_.weight, share_.column());
    const Floats<width> scale = each<width>([&](int lane) { return inverse_std[lane] * weight[lane]; });
    const auto pass = [&](const Floats<width>& dy, const Floats<width>& centred) {
      return each<width>(
          [&](int lane) { return affine(centred[lane], scale[lane], bias[lane]) <= 0 ? 0 : dy[lane]; });
    };
    conclude<4>(totals_of(pass), dy_, Epilogue{}, pass);
  }

  /// The sums are taken of the passed values as they are stored, which are what the sweep then reads.
  __device__ void through_gate() const {
    const Epilogue relu_gradient = fixed<type>(args_.relu_gradient);
    const Buffer passed = fixed<type>(args_.passed);
    const auto add = [&](int64_t row, const Row& fetched, Sums& sums) {
      const Fetched<width> bits =
          narrow(passed, with_epilogue(widen(dy_, fetched.dy), relu_gradient, fetched.extras));
      store(passed, share_.offset(row), bits);
      add_terms(widen(passed, bits), centred(fetched), sums);
    };
    conclude<4>(share_.template find_totals<2, 2>(rows_of(dy_, relu_gradient), add), passed, Epilogue{},
                [](const Floats<width>& dy, const Floats<width>& /*centred*/) { return dy; });
  }

 private:
  /// Of dy times the centred values, and of dy.
  using Sums = ForColumns<2, width>;

  struct Row {
    Fetched<width> dy, x;
    FetchedEpilogue<width> extras;
  };

  __device__ auto rows_of(const Buffer& dy, const Epilogue& epilogue) const {
    return [this, dy, epilogue](int64_t row) {
      const int64_t offset = share_.offset(row);
      return Row{fetch<width>(dy, offset), fetch<width>(x_, offset), fetch<width>(epilogue, offset)};
    };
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
  __device__ Floats<2> totals_of(const Pass& pass) const {
    const auto add = [&](int64_t /*row*/, const Row& fetched, Sums& sums) {
      const Floats<width> x = centred(fetched);
      add_terms(pass(widen(dy_, fetched.dy), x), x, sums);
    };
    return share_.template find_totals<2, 4>(rows_of(dy_, {}), add);
  }

  /// For an owner: writes the weights' gradients, and returns the shift, slope and scale of dx.
  __device__ Floats<3> conclude_column(const Floats<2>& totals) const {
    const int64_t column = share_.own_column();
    float dweight = totals[0] * own_inverse_std_;
    float dbias = totals[1];
    if (share_.leads()) {
      store_if_read(args_.dweight, column, Floats<1>{dweight});
      store_if_read(args_.dbias, column, Floats<1>{dbias});
    }
    if (args_.mean_dweight.data != nullptr) {
      dweight = load(args_.mean_dweight, column);
      dbias = load(args_.mean_dbias, column);
    } else {
      dweight /= static_cast<float>(args_.tiling.rows);
      dbias /= static_cast<float>(args_.tiling.rows);
    }
    return {dbias, dweight * own_inverse_std_, own_inverse_std_ * own_weight_};
  }

  /// Writes the three gradients.
  template <int batch, class Pass>
  __device__ void conclude(const Floats<2>& totals, const Buffer& source, const Epilogue& epilogue,
                           const Pass& pass) const {
    if (!share_.concludes()) return;
    const Floats<3> terms = share_.owns() ? conclude_column(totals) : Floats<3>{};
    if (args_.dx.data == nullptr) return;
    const ForColumns<3, width> of_columns = share_.from_owners(terms);
    share_.template sweep<batch>(rows_of(source, epilogue), [&](int64_t row, const Row& fetched) {
      const auto& [shift, slope, scale] = of_columns.of;
      const Floats<width> x = centred(fetched);
      Floats<width> dx = pass(widen(source, fetched.dy), x);
      for (int lane = 0; lane < width; ++lane) {
        const float correction = args_.through_statistics ? shift[lane] + slope[lane] * x[lane] : 0;
        dx[lane] = (dx[lane] - correction) * scale[lane];
      }
      store(fixed<type>(args_.dx), share_.offset(row), with_epilogue(dx, epilogue, fetched.extras));
    });
  }

  const BatchNormGradArguments& args_;
  ColumnShare<width> share_;
  Buffer x_, dy_;
  Floats<width> mean_;
  float own_inverse_std_ = 0, own_weight_ = 0;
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
