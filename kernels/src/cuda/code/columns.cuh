#pragma once

#include "cuda/code/prelude.cuh"
#include "cuda/code/tiling.h"

namespace plumb::cuda {

template <int sums, int width>
struct ColumnSums {
  Floats<width> of[sums];
};

/// One thread's share of a ColumnTiling: `width` columns of evenly spaced rows.
///
/// Rows are visited through two functions: `fetch_row(row)` starts the loads, and a second one is given the
/// row and what the first returned. Several rows are fetched before any is used, which hides the memory's
/// latency.
template <int width>
class ColumnShare {
 public:
  __device__ explicit ColumnShare(const ColumnTiling& tiling)
      : tiling_(tiling), depth_(tile_threads / tiling.lanes) {
    const int64_t strip = blockIdx.x % tiling.strips;
    const int64_t column = (strip * tiling.lanes + threadIdx.x % tiling.lanes) * width;
    // A thread past the last column stays for the barriers. It has no rows, and a column that is safe to
    // read.
    inside_ = column < tiling.columns;
    column_ = inside_ ? column : 0;
  }

  __device__ int64_t column() const { return column_; }
  __device__ int64_t offset(int64_t row) const { return row * tiling_.columns + column_; }
  /// True of one thread in the grid for each column.
  __device__ bool leads() const { return inside_ && first_row() == 0; }

  template <class Fetch, class Use>
  __device__ void sweep(const Fetch& fetch_row, const Use& use) const {
    constexpr int batch = 2;
    for (int64_t row = first_row(); inside_ && row < tiling_.rows; row += batch * step())
      visit<batch>(row, fetch_row, use);
  }

  /// Gives every thread the totals of its columns, where `add(row, fetched, sums)` adds a row's terms. False
  /// in the first pass, which has none yet. The whole block must call it. `batch` rows are fetched at once.
  template <int batch = 4, int sums, class Fetch, class Add>
  __device__ bool find_totals(ColumnSums<sums, width>& totals, const Fetch& fetch_row, const Add& add) const {
    totals = {};
    if (tiling_.pass == ColumnTiling::none) return true;
    if (inside_)
      totals =
          tiling_.pass == ColumnTiling::second ? sum_partials<sums>() : sum_rows<batch, sums>(fetch_row, add);
    sum_down_block(totals);
    if (tiling_.pass != ColumnTiling::first) return true;
    if (inside_ && level() == 0) {
#pragma unroll
      for (int sum = 0; sum < sums; ++sum) partial(part() * sums + sum) = totals.of[sum];
    }
    return false;
  }

 private:
  __device__ unsigned part() const { return blockIdx.x / tiling_.strips; }
  __device__ unsigned level() const { return threadIdx.x / tiling_.lanes; }
  __device__ int64_t first_row() const { return part() * depth_ + level(); }
  __device__ int64_t step() const { return tiling_.parts * depth_; }
  __device__ Floats<width>& partial(int64_t row) const {
    return pack_at<float, width>(tiling_.partials, offset(row));
  }

  template <int batch, class Fetch, class Use>
  __device__ void visit(int64_t row, const Fetch& fetch_row, const Use& use) const {
    decltype(fetch_row(row)) fetched[batch] = {};
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      if (row + k * step() < tiling_.rows) fetched[k] = fetch_row(row + k * step());
    }
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      if (row + k * step() < tiling_.rows) use(row + k * step(), fetched[k]);
    }
  }

  /// Batches are totalled in double, so that a long sum keeps its small terms.
  template <int batch, int sums, class Fetch, class Add>
  __device__ ColumnSums<sums, width> sum_rows(const Fetch& fetch_row, const Add& add) const {
    Pack<double, width> running[sums] = {};
    for (int64_t first = first_row(); first < tiling_.rows; first += batch * step()) {
      ColumnSums<sums, width> terms{};
      visit<batch>(first, fetch_row, [&](int64_t row, const auto& fetched) { add(row, fetched, terms); });
#pragma unroll
      for (int sum = 0; sum < sums; ++sum) running[sum] += convert<double>(terms.of[sum]);
    }
    ColumnSums<sums, width> totals;
#pragma unroll
    for (int sum = 0; sum < sums; ++sum) totals.of[sum] = convert<float>(running[sum]);
    return totals;
  }

  template <int sums>
  __device__ ColumnSums<sums, width> sum_partials() const {
    ColumnSums<sums, width> totals{};
    for (unsigned other = level(); other < tiling_.parts; other += depth_) {
#pragma unroll
      for (int sum = 0; sum < sums; ++sum) totals.of[sum] += partial(other * sums + sum);
    }
    return totals;
  }

  template <int sums>
  __device__ void sum_down_block(ColumnSums<sums, width>& totals) const {
    __shared__ Floats<width> tree[sums][tile_threads];
#pragma unroll
    for (int sum = 0; sum < sums; ++sum) tree[sum][threadIdx.x] = totals.of[sum];
    __syncthreads();
    for (unsigned half = tile_threads / 2; half >= tiling_.lanes; half /= 2) {
      if (threadIdx.x < half) {
#pragma unroll
        for (int sum = 0; sum < sums; ++sum) tree[sum][threadIdx.x] += tree[sum][threadIdx.x + half];
      }
      __syncthreads();
    }
#pragma unroll
    for (int sum = 0; sum < sums; ++sum) totals.of[sum] = tree[sum][threadIdx.x % tiling_.lanes];
  }

  const ColumnTiling& tiling_;
  /// The threads above one another in a block.
  unsigned depth_;
  bool inside_;
  int64_t column_;
};

}  // namespace plumb::cuda
