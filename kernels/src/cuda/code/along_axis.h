#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/tiling.h"
#include "cuda/code/walk.h"

namespace plumb::cuda {

/// Lines (see lines.h) as the rows of a tiling.
struct LineTiling : RowTiling {
  /// Of a line's first value, in an array whose axis has that length.
  constexpr int64_t start(int64_t line, int64_t length) const {
    const Divisor::Result split = inner.divide(line);
    return split.quotient * length * step() + split.remainder;
  }
  constexpr int64_t step() const { return inner.value(); }

  Divisor inner;
};

struct SoftmaxArguments {
  enum Form : uint8_t { shares, logarithms, log_of_total };

  Buffer x, y;
  LineTiling lines;
  Form form;
};
/// Packs need contiguous lines.
extern const Packings<SoftmaxArguments> softmax_lines;

struct SoftmaxGradArguments {
  Buffer dy, y, dx;
  LineTiling lines;
  bool logarithm;
};
extern const Packings<SoftmaxGradArguments> softmax_grad_lines;

/// It passes over each line `count` times.
struct RankingArguments {
  Buffer x, values;
  int64_t* places;
  LineTiling lines;
  int64_t count;
  bool largest_first, nan_first;
};
extern const Entry<RankingArguments> rank_lines;

struct LineSumArguments {
  Buffer x, y;
  LineTiling lines;
  bool from_the_end;
};
extern const Entry<LineSumArguments> running_sums;
extern const Entry<LineSumArguments> integer_sums;

}  // namespace plumb::cuda
