#include "cuda/code/normalization.h"
#include "cuda/code/rows.cuh"

// Layer and RMS norms of rows that fit in their threads' registers, and so are read once.

namespace plumb::cuda {
namespace {

constexpr int row_packs = RowTiling::packs_per_thread;
constexpr int row_values = 4 * row_packs;
using RowValues = Floats<row_values>;

template <class Body>
__device__ inline void for_row_packs(const Body& body) {
#pragma unroll
  for (int pack = 0; pack < row_packs; ++pack) body(pack);
}

/// A thread's packs of any row. An operand's type is tested once for all of them, since these kernels are
/// bound by their instructions as much as by memory.
class RowPacks {
 public:
  using Bits = Pack<Fetched<4>, row_packs>;

  __device__ explicit RowPacks(const RowTiling& tiling)
      : first_((threadIdx.x & (tiling.lanes - 1)) * 4),
        step_(tiling.lanes * 4),
        columns_(static_cast<unsigned>(tiling.columns)) {}

  __device__ bool has(int pack) const { return first_ + pack * step_ < columns_; }

  /// Zeros past the row's end, and for an operand that is left out.
  __device__ Bits fetch_row(const Buffer& buffer, int64_t start) const {
    Bits bits{};
    if (buffer.data == nullptr) return bits;
    with_fixed_type(buffer, [&](const Buffer& typed) {
      for_row_packs([&](int pack) {
        if (has(pack)) bits[pack] = fetch<4>(typed, start + first_ + pack * step_);
      });
    });
    return bits;
  }

  __device__ static RowValues widen_row(const Buffer& buffer, const Bits& bits) {
    RowValues values;
    with_fixed_type(buffer, [&](const Buffer& typed) {
      values = each<row_values>([&](int i) { return widen(typed, bits[i / 4])[i % 4]; });
    });
    return values;
  }

  /// Multiplies by the weight, if there is one.
  __device__ void weigh(RowValues& values, const Buffer& weight) const {
    if (weight.data == nullptr) return;
    const RowValues factors = widen_row(weight, fetch_row(weight, 0));
    values = each<row_values>([&](int i) { return values[i] * factors[i]; });
  }

  __device__ void store_row(const Buffer& buffer, int64_t start, const RowValues& values) const {
    with_fixed_type(buffer, [&](const Buffer& typed) {
      for_row_packs([&](int pack) {
        if (has(pack))
          store(typed, start + first_ + pack * step_,
                each<4>([&](int lane) { return values[4 * pack + lane]; }));
      });
    });
  }

  /// Of term(i) over the values that are in the row.
  template <class Term>
  __device__ float sum(const Term& term) const {
    float total = 0;
    for_row_packs([&](int pack) {
      if (has(pack)) total += sum_of(each<4>([&](int lane) { return term(4 * pack + lane); }));
    });
    return total;
  }

 private:
  unsigned first_, step_, columns_;
};

/// Adds up what the block's threads have for each column, over all its rows.
__device__ void total_down_block(const RowTiling& tiling, const RowValues& own, float* totals) {
  __shared__ Floats<4> all[row_packs][tile_threads];
  for_row_packs(
      [&](int pack) { all[pack][threadIdx.x] = each<4>([&](int lane) { return own[4 * pack + lane]; }); });
  __syncthreads();
  for (unsigned column = threadIdx.x; column < tiling.columns; column += tile_threads) {
    const Floats<4>* of_pack = all[column / 4 / tiling.lanes];
    float total = 0;
    for (unsigned thread = column / 4 % tiling.lanes; thread < tile_threads; thread += tiling.lanes)
      total += of_pack[thread].values[column % 4];
    totals[column] = total;
  }
  __syncthreads();
}

}  // namespace

PLUMB_RESIDENT_KERNEL(normalize_short_rows, LayerNormArguments, tile_threads, 2) {
  const RowPacks packs(args.tiling);
  const auto columns = static_cast<float>(args.tiling.columns);
  for_each_row<4>(args.tiling, [&](const RowLane<4>& share) {
    const RowPacks::Bits fetched = packs.fetch_row(args.x, share.offset(0));
    // Summing the differences from one value keeps a constant row's mean exact.
    const float first = load(args.x, share.offset(0));
    const float pivot = std::isfinite(first) ? first : 0;
    const RowValues x = RowPacks::widen_row(args.x, fetched);
    const float mean =
        args.centered ? pivot + share.sum(packs.sum([&](int i) { return x[i] - pivot; })) / columns : 0;
    const float squares = share.sum(packs.sum([&](int i) { return (x[i] - mean) * (x[i] - mean); }));
    const float inverse_std = 1 / sqrtf(squares / columns + args.eps);
    RowValues y = each<row_values>([&](int i) { return (x[i] - mean) * inverse_std; });
    packs.weigh(y, args.weight);
    y += RowPacks::widen_row(args.bias, packs.fetch_row(args.bias, 0));
    if (share.is_inside() && args.y.data != nullptr) packs.store_row(args.y, share.offset(0), y);
    if (!share.leads()) return;
    store_if_read(args.mean, share.row(), Floats<1>{mean});
    store_if_read(args.inverse_std, share.row(), Floats<1>{inverse_std});
  });
}

PLUMB_KERNEL(differentiate_short_rows, RowGradArguments, tile_threads) {
  const RowPacks packs(args.tiling);
  const auto columns = static_cast<float>(args.tiling.columns);
  RowValues dweights{};
  RowValues dbiases{};
  for_each_row<4>(args.tiling, [&](const RowLane<4>& share) {
    const RowPacks::Bits x = packs.fetch_row(args.x, share.offset(0));
    const RowPacks::Bits dy = packs.fetch_row(args.dy, share.offset(0));
    const RowPacks::Bits addend = packs.fetch_row(args.addend, share.offset(0));
    const float mean = load(args.mean, share.row());
    const float inverse_std = load(args.inverse_std, share.row());
    RowValues normals = RowPacks::widen_row(args.x, x);
    normals = each<row_values>([&](int i) { return (normals[i] - mean) * inverse_std; });
    RowValues d = RowPacks::widen_row(args.dy, dy);
    if (share.is_inside()) {
      dweights += each<row_values>([&](int i) { return d[i] * normals[i]; });
      dbiases += d;
    }
    packs.weigh(d, args.weight);
    const float shift = args.centered ? share.sum(packs.sum([&](int i) { return d[i]; })) / columns : 0;
    const float slope = share.sum(packs.sum([&](int i) { return d[i] * normals[i]; })) / columns;
    d = each<row_values>([&](int i) { return (d[i] - shift - slope * normals[i]) * inverse_std; });
    d += RowPacks::widen_row(args.addend, addend);
    if (share.is_inside() && args.dx.data != nullptr) packs.store_row(args.dx, share.offset(0), d);
  });
  if (args.partials == nullptr) return;
  total_down_block(args.tiling, dweights, args.partials + 2 * blockIdx.x * args.tiling.columns);
  total_down_block(args.tiling, dbiases, args.partials + (2 * blockIdx.x + 1) * args.tiling.columns);
}

}  // namespace plumb::cuda
