#pragma once

#include "cuda/code/prelude.cuh"
#include "cuda/code/tiling.h"

namespace plumb::cuda {

/// `count` numbers for each of a thread's columns.
template <int count, int width>
struct ForColumns {
  Floats<width> of[count];
};

/// One thread's share of a ColumnTiling: `width` columns of evenly spaced rows. The block's first threads
/// also own one column each, and do for it what is done once: that keeps the code short, which is what the
/// time of a small kernel depends on.
///
/// Rows are visited through two functions: `fetch_row(row)` starts the loads, and a second one is given the
/// row and what the first returned. `batch` rows are fetched before any is used, which hides the memory's
/// latency.
template <int width>
class ColumnShare {
 public:
  __device__ explicit ColumnShare(const ColumnTiling& tiling)
      : tiling_(tiling),
        strip_(tiling.lanes * width),
        part_(blockIdx.x / tiling.strips),
        first_column_(int64_t{blockIdx.x % tiling.strips} * strip_),
        first_row_((part_ * tile_threads + threadIdx.x) / tiling.lanes),
        step_(tiling.parts * tile_threads / tiling.lanes) {
    // A thread past the last column stays for the barriers. It has no rows, and a column that is safe to
    // read.
    column_ = first_column_ + in_strip();
    if (column_ < tiling.columns) return;
    column_ = 0;
    first_row_ = tiling.rows;
  }

  __device__ int64_t column() const { return column_; }
  __device__ int64_t offset(int64_t row) const { return row * tiling_.columns + column_; }

  __device__ bool owns() const { return threadIdx.x < strip_ && own_column() < tiling_.columns; }
  __device__ int64_t own_column() const { return first_column_ + (threadIdx.x & (strip_ - 1)); }
  /// True of one owner in the grid for each column.
  __device__ bool leads() const { return owns() && part_ == 0; }
  /// Whether this pass goes on after the sums.
  __device__ bool concludes() const { return tiling_.pass != ColumnTiling::first; }

  template <int batch, class Fetch, class Use>
  __device__ void sweep(const Fetch& fetch_row, const Use& use) const {
    for (int64_t row = first_row_; row < tiling_.rows; row += batch * step_)
      visit<batch>(row, fetch_row, use);
  }

  /// Gives each owner the totals of its column if the pass concludes. `add(row, fetched, sums)` adds a row's
  /// terms to a ForColumns. The whole block must call it.
  template <int sums, int batch, class Fetch, class Add>
  __device__ Floats<sums> find_totals(const Fetch& fetch_row, const Add& add) const {
    if (tiling_.pass == ColumnTiling::none) return {};
    const Floats<sums> totals = total_for_owners(tiling_.pass == ColumnTiling::second
                                                     ? sum_partials<sums>()
                                                     : regroup(sum_rows<sums, batch>(fetch_row, add)));
    if (!concludes() && owns()) {
#pragma unroll
      for (int sum = 0; sum < sums; ++sum) partial(part_ * sums + sum) = totals[sum];
    }
    return totals;
  }

  /// Gives every thread what the owners of its columns give. The whole block must call it.
  template <int count>
  __device__ ForColumns<count, width> from_owners(const Floats<count>& own) const {
    __shared__ Floats<tile_threads> given[count];
    ForColumns<count, width> taken;
#pragma unroll
    for (int i = 0; i < count; ++i) given[i][threadIdx.x] = own[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < count; ++i) taken.of[i] = pack_at<float, width>(&given[i], in_strip());
    return taken;
  }

 private:
  __device__ unsigned in_strip() const { return (threadIdx.x & (tiling_.lanes - 1)) * width; }
  __device__ float& partial(int64_t row) const {
    return tiling_.partials[row * tiling_.columns + own_column()];
  }

  template <int batch, class Fetch, class Use>
  __device__ void visit(int64_t row, const Fetch& fetch_row, const Use& use) const {
    decltype(fetch_row(row)) fetched[batch] = {};
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      if (row + k * step_ < tiling_.rows) fetched[k] = fetch_row(row + k * step_);
    }
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      if (row + k * step_ < tiling_.rows) use(row + k * step_, fetched[k]);
    }
  }

  /// Stretches of rows are summed apart, so that a long sum keeps its small terms.
  template <int sums, int batch, class Fetch, class Add>
  __device__ ForColumns<sums, width> sum_rows(const Fetch& fetch_row, const Add& add) const {
    constexpr int stretch = 32;
    ForColumns<sums, width> totals{};
    ForColumns<sums, width> terms{};
    for (int64_t row = first_row_; row < tiling_.rows;) {
#pragma unroll 1
      for (int done = 0; done < stretch && row < tiling_.rows; done += batch, row += batch * step_)
        visit<batch>(row, fetch_row, [&](int64_t at, const auto& fetched) { add(at, fetched, terms); });
#pragma unroll
      for (int sum = 0; sum < sums; ++sum) add_leaving_remainder(totals.of[sum], terms.of[sum]);
    }
    return totals;
  }

  // These two leave each thread some of the terms of own_column().

  template <int sums>
  __device__ Floats<sums> regroup(const ForColumns<sums, width>& of_columns) const {
    __shared__ Floats<width> all[sums][tile_threads];
#pragma unroll
    for (int sum = 0; sum < sums; ++sum) all[sum][threadIdx.x] = of_columns.of[sum];
    __syncthreads();
    return each<sums>([&](int sum) {
      return sum_of(
          each<width>([&](int k) { return pack_at<float, 1>(all[sum], k * tile_threads + threadIdx.x)[0]; }));
    });
  }

  template <int sums>
  __device__ Floats<sums> sum_partials() const {
    constexpr unsigned batch = 8;
    const unsigned levels = tile_threads / strip_;
    const unsigned parts = own_column() < tiling_.columns ? tiling_.parts : 0;
    Floats<sums> totals{};
    for (unsigned first = threadIdx.x / strip_; first < parts; first += batch * levels) {
      totals += each<sums>([&](int sum) {
        return sum_of(each<batch>([&](int k) {
          return first + k * levels < parts ? partial((first + k * levels) * sums + sum) : 0.0F;
        }));
      });
    }
    return totals;
  }

  template <int sums>
  __device__ Floats<sums> total_for_owners(Floats<sums> terms) const {
    __shared__ Floats<sums> all[tile_threads];
    for (unsigned distance = strip_; distance < warp_threads; distance *= 2)
      terms += each<sums>([&](int sum) { return __shfl_xor_sync(0xffffffff, terms[sum], distance); });
    all[threadIdx.x] = terms;
    __syncthreads();
    const unsigned apart = strip_ > warp_threads ? strip_ : warp_threads;
    if (threadIdx.x >= strip_) return terms;
#pragma unroll 4
    for (unsigned other = threadIdx.x + apart; other < tile_threads; other += apart) terms += all[other];
    return terms;
  }

  const ColumnTiling& tiling_;
  /// The columns of a block.
  unsigned strip_;
  unsigned part_;
  int64_t first_column_, column_;
  int64_t first_row_, step_;
};

}  // namespace plumb::cuda
