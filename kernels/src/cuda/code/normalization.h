#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/tiling.h"

// An output whose `data` is null is not written.

namespace plumb::cuda {

struct NormOperands {
  Buffer x, weight, bias;
  Buffer y, mean, inverse_std;
  float eps;
};

struct NormGradOperands {
  Buffer dy, x, weight, mean, inverse_std;
  Buffer dx, dweight, dbias;
};

/// In training it needs two sums, and in evaluation none.
struct BatchNormArguments : NormOperands {
  Buffer running_mean, running_var;
  float momentum;
  Epilogue epilogue;
  ColumnTiling tiling{};
};
extern const Packings<BatchNormArguments> normalize_columns;

/// It needs two sums, except for `dx` alone in evaluation or from given means.
struct BatchNormGradArguments : NormGradOperands {
  bool through_statistics = false;
  Epilogue epilogue{};
  Buffer mean_dweight{}, mean_dbias{};
  /// The two forms of ops::BatchNormReluGrad, neither of which takes `epilogue`. The second needs the sums.
  Buffer bias{};
  Epilogue relu_gradient{};
  Buffer passed{};
  ColumnTiling tiling{};
};
extern const Packings<BatchNormGradArguments> differentiate_columns;

struct RowWeightGradArguments : NormGradOperands {
  ColumnTiling tiling{};
};
/// Layer norm's `dweight` and `dbias`.
extern const Packings<RowWeightGradArguments> differentiate_row_weights;

struct LayerNormArguments : NormOperands {
  RowTiling tiling;
  /// Otherwise the mean is taken to be 0, which makes it an RMS norm.
  bool centered;
};
extern const Packings<LayerNormArguments> normalize_rows;
/// For rows in packs of four, of which no thread has more than RowTiling::packs_per_thread.
extern const Entry<LayerNormArguments> normalize_short_rows;

struct RowGradArguments : NormGradOperands {
  RowTiling tiling;
  bool centered;
  Buffer addend;
  float* partials = nullptr;
};
/// Layer norm's `dx`.
extern const Packings<RowGradArguments> differentiate_rows;
/// The same for short rows. Given `partials`, it is also the first pass of differentiate_row_weights, with a
/// part for each block.
extern const Entry<RowGradArguments> differentiate_short_rows;

}  // namespace plumb::cuda
