#pragma once

#include <cstdint>
#include <vector>

#include "plumb/core/tensor.h"

// Functions that pick or place values, of any element type. Each computes what PyTorch's of that name
// computes, and throws InputError for wrong operands. A negative axis counts from the end.
//
// An index is int64, from 0 up to the size of the axis, and one outside that range is an InputError. A GPU
// cannot report one that is already in its memory: reading there gives NaN, or 0 for a type that has no NaN,
// and writing is skipped.

namespace plumb {

/// Has the shape of `index`. For axis 1, y[i][j][k] = x[i][index[i][j][k]][k]. `index` has the rank of `x`,
/// and is no longer on the other axes.
Tensor gather(const TensorArg& x, int axis, const Tensor& index);
/// A copy of `x` to which `source` is added. For axis 1, y[i][index[i][j][k]][k] += source[i][j][k]. `index`
/// is no longer than `source` on any axis, nor than `x` on the others.
Tensor scatter_add(const TensorArg& x, int axis, const Tensor& index, const Tensor& source);
/// The slices of `x` at `index`, which is [count] or a scalar.
Tensor index_select(const TensorArg& x, int axis, const Tensor& index);
/// PyTorch's `index_copy_`, for a key-value cache: overwrites the slices of a real tensor at `index` with
/// those of `source`, at every replay when traced. Its cost follows `source`. Of equal indices, the last
/// counts. As with assign(), no gradient flows through the write.
void index_copy(const TensorArg& state, int axis, const Tensor& index, const Tensor& source);

enum class PadMode : uint8_t { constant, reflect, replicate, circular };
struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;
};
/// `sizes` has pairs of how much to add before and after, starting with the last axis. A negative size crops.
Tensor pad(const TensorArg& x, const std::vector<int64_t>& sizes, const PadOptions& options = {});

/// Moves values `shift` places toward the end, and those that fall off to the beginning.
Tensor roll(const TensorArg& x, int64_t shift, int axis);
Tensor roll(const TensorArg& x, const std::vector<int64_t>& shifts, const std::vector<int>& axes);
Tensor flip(const TensorArg& x, const std::vector<int>& axes);

}  // namespace plumb
