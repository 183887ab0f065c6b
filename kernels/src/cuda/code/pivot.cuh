#pragma once

#include "cuda/code/prelude.cuh"

namespace plumb::cuda {

/// A value near the mean of `count` values that are `stride` apart: sums taken about it do not cancel. It is
/// the median of three, so that one outlier cannot lead it astray.
template <int width>
__device__ inline Floats<width> pivot_of(const Buffer& x, int64_t first, int64_t count, int64_t stride) {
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

}  // namespace plumb::cuda
