#pragma once

#include "cuda/code/prelude.cuh"
#include "cuda/code/tiling.h"

namespace plumb::cuda {

/// One thread's share of a row of a RowTiling.
template <int width>
class RowLane {
 public:
  /// Threads past the last row stay for the barriers. They have no columns, and a row that is safe to read.
  __device__ RowLane(const RowTiling& tiling, int64_t row)
      : tiling_(tiling), inside_(row < tiling.rows), row_(inside_ ? row : 0) {}

  __device__ int64_t row() const { return row_; }
  __device__ int64_t offset(int64_t column) const { return row_ * tiling_.columns + column; }
  __device__ bool is_inside() const { return inside_; }
  /// True of one thread for each row.
  __device__ bool leads() const { return inside_ && lane() == 0; }

  /// Calls body(column) for the first of each `width` columns.
  template <class Body>
  __device__ void for_columns(const Body& body) const {
    for (int64_t column = lane() * width; inside_ && column < tiling_.columns;
         column += tiling_.lanes * width)
      body(column);
  }

  /// Calls body(column, values) likewise, with several loads under way.
  template <class Body>
  __device__ void for_values(const Buffer& x, const Body& body) const {
    constexpr int batch = RowTiling::packs_per_thread;
    const int64_t step = tiling_.lanes * width;
    for (int64_t first = lane() * width; inside_ && first < tiling_.columns; first += batch * step) {
      Fetched<width> fetched[batch]{};
#pragma unroll
      for (int k = 0; k < batch; ++k) {
        if (first + k * step < tiling_.columns) fetched[k] = fetch<width>(x, offset(first + k * step));
      }
#pragma unroll
      for (int k = 0; k < batch; ++k) {
        if (first + k * step < tiling_.columns) body(first + k * step, widen(x, fetched[k]));
      }
    }
  }

  /// These give every thread of a row the result over all of them. The whole block must call them.
  __device__ float sum(float value) const {
    return reduce(value, [](float a, float b) { return a + b; });
  }
  __device__ float largest(float value) const {
    return reduce(value, [](float a, float b) { return fmaxf(a, b); });
  }
  template <class T, class Combine>
  __device__ T reduce(T value, const Combine& combine) const {
    const auto lanes = static_cast<int>(tiling_.lanes);
    for (int distance = 1; distance < lanes && distance < warp_threads; distance *= 2)
      value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
    if (lanes <= warp_threads) return value;

    __shared__ T of_warp[tile_threads / warp_threads];
    if (threadIdx.x % warp_threads == 0) of_warp[threadIdx.x / warp_threads] = value;
    __syncthreads();
    const T* own = of_warp + (threadIdx.x - lane()) / warp_threads;
    value = own[0];
    for (int warp = 1; warp < lanes / warp_threads; ++warp) value = combine(value, own[warp]);
    __syncthreads();
    return value;
  }

 private:
  __device__ unsigned lane() const { return threadIdx.x & (tiling_.lanes - 1); }

  const RowTiling& tiling_;
  bool inside_;
  int64_t row_;
};

/// Calls body(share) equally often in every thread of a block.
template <int width, class Body>
__device__ inline void for_each_row(const RowTiling& tiling, const Body& body) {
  const int64_t block_rows = tile_threads / tiling.lanes;
  for (int64_t first = blockIdx.x * block_rows; first < tiling.rows; first += gridDim.x * block_rows)
    body(RowLane<width>(tiling, first + threadIdx.x / tiling.lanes));
}

}  // namespace plumb::cuda
