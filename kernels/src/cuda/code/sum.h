#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/tiling.h"
#include "cuda/code/walk.h"

namespace plumb::cuda {

/// y[column] = scale * the sum over the rows of x[summed.offset(row) + kept.offset(column)]
struct SumArguments {
  Buffer x, y;
  Walk summed, kept;
  float scale;
  ColumnTiling tiling{};
};
extern const Packings<SumArguments> sum_columns;

}  // namespace plumb::cuda
