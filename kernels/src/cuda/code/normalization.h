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
  Finish finish;
  ColumnTiling tiling{};
};
extern const Widths<BatchNormArguments> normalize_columns;

/// It needs two sums, except for `dx` alone in evaluation or from given means.
struct ColumnGradArguments : NormGradOperands {
  bool through_statistics = false;
  Finish finish{};
  Buffer mean_dweight{}, mean_dbias{};
  ColumnTiling tiling{};
};
extern const Widths<ColumnGradArguments> differentiate_columns;
/// Layer norm's `dweight` and `dbias`.
extern const Widths<ColumnGradArguments> differentiate_row_weights;

struct LayerNormArguments : NormOperands {
  RowTiling tiling;
};
extern const Widths<LayerNormArguments> normalize_rows;

struct RowGradArguments : NormGradOperands {
  RowTiling tiling;
};
/// Layer norm's `dx`.
extern const Widths<RowGradArguments> differentiate_rows;

}  // namespace plumb::cuda
