#include "cuda/code/batched_matmul.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

/// Value (row, column) of matrix `index`, or 0 past its edge.
__device__ float entry(const Buffer& matrices, int64_t index, int64_t rows, int64_t columns,
                       const MatrixStrides& strides, int64_t row, int64_t column) {
  if (row >= rows || column >= columns) return 0;
  return load(matrices, index * strides.batch + row * strides.row + column * strides.column);
}

}  // namespace

PLUMB_KERNEL(multiply_batches, BatchedMatMulArguments, product_tile* product_tile) {
  __shared__ float a[product_tile][product_tile];
  __shared__ float b[product_tile][product_tile];
  const int down = static_cast<int>(threadIdx.x) / product_tile;
  const int across = static_cast<int>(threadIdx.x) % product_tile;
  const int64_t tiles_across = ceil_div(args.n, product_tile);
  const int64_t tiles = ceil_div(args.m, product_tile) * tiles_across;
  for (int64_t tile = blockIdx.x; tile < args.batch * tiles; tile += gridDim.x) {
    const int64_t index = tile / tiles;
    const int64_t row = tile % tiles / tiles_across * product_tile + down;
    const int64_t column = tile % tiles_across * product_tile + across;
    float total = 0;
    for (int64_t first = 0; first < args.k; first += product_tile) {
      a[down][across] = entry(args.a, index, args.m, args.k, args.a_strides, row, first + across);
      b[down][across] = entry(args.b, index, args.k, args.n, args.b_strides, first + down, column);
      __syncthreads();
#pragma unroll
      for (int step = 0; step < product_tile; ++step) total += a[down][step] * b[step][across];
      __syncthreads();
    }
    if (row < args.m && column < args.n) store(args.y, (index * args.m + row) * args.n + column, total);
  }
}

}  // namespace plumb::cuda
