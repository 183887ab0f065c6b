#include "cuda/tiles.h"

#include <bit>

namespace plumb::cuda {
namespace {

/// Narrow strips leave few parts to each, and every block of a second pass reads all the parts of its strip.
/// Eight packs fill a cache line.
constexpr int64_t strip_lanes = 8;
/// Up to here a thread's rows are expected to take less time than a second launch.
constexpr int64_t most_rows_in_one_pass = 16;
/// And up to here the cache lines that a block touches, which it does one at a time.
constexpr int64_t most_lines_in_one_pass = 1024;
constexpr int64_t fewest_loads_per_thread = 4;

/// The threads that are worth giving to `items` loads: a power of two, up to a block.
int64_t threads_for(int64_t items, int64_t per_thread) {
  const auto threads = static_cast<uint64_t>(std::min<int64_t>(ceil_div(items, per_thread), tile_threads));
  return static_cast<int64_t>(std::bit_ceil(threads));
}

/// The threads side by side in a strip, if a block can take whole columns without leaving the GPU idle for
/// long. A small map lies in the cache, so its strips may be narrower than a line, which makes more blocks.
std::optional<int64_t> lanes_for_one_pass(const ColumnWork& work, int64_t packs, int64_t lanes,
                                          int multiprocessors) {
  const auto thread_rows = [&] { return ceil_div(work.rows, tile_threads / lanes); };
  while (lanes > 1 && ceil_div(packs, lanes) < multiprocessors && thread_rows() > 2) lanes /= 2;
  const bool fills_half = 2 * ceil_div(packs, lanes) >= multiprocessors;
  const int64_t most = fills_half || work.column_major ? most_rows_in_one_pass : most_rows_in_one_pass / 2;
  const int64_t lines = work.column_major ? 0 : work.rows * std::min(packs, strip_lanes) / strip_lanes;
  return thread_rows() <= most && lines <= most_lines_in_one_pass ? std::optional(lanes) : std::nullopt;
}

}  // namespace

ColumnTiling column_tiling(const ColumnWork& work, int multiprocessors, int resident_blocks) {
  const int64_t packs = work.columns / work.packing.width;
  const int64_t coalescing = work.column_major ? 1 : work.packing.width == 1 ? 4 * strip_lanes : strip_lanes;
  const int64_t left_by_rows = tile_threads / threads_for(work.rows, fewest_loads_per_thread);
  const int64_t widest = std::min({std::max(coalescing, left_by_rows), threads_for(packs, 1),
                                   int64_t{tile_threads} / work.packing.width});
  const std::optional<int64_t> whole =
      work.sums > 0 ? lanes_for_one_pass(work, packs, widest, multiprocessors) : std::nullopt;
  const int64_t lanes = whole.value_or(widest);
  const int64_t strips = ceil_div(packs, lanes);
  const int64_t thread_rows = ceil_div(work.rows, tile_threads / lanes);
  const int64_t filling = std::max<int64_t>(int64_t{resident_blocks} * multiprocessors / strips, 1);
  const int64_t parts = whole ? 1 : std::min(ceil_div(thread_rows, fewest_loads_per_thread), filling);
  const ColumnTiling::Pass summing = parts == 1 ? ColumnTiling::whole : ColumnTiling::first;
  return {.rows = work.rows,
          .columns = work.columns,
          .lanes = static_cast<unsigned>(lanes),
          .strips = static_cast<unsigned>(strips),
          .parts = static_cast<unsigned>(parts),
          .pass = work.sums > 0 ? summing : ColumnTiling::none,
          .partials = nullptr};
}

RowTiling row_tiling(int64_t rows, int64_t columns) {
  return {rows, columns,
          static_cast<unsigned>(
              threads_for(columns / untyped_packing(columns).width, RowTiling::packs_per_thread))};
}

}  // namespace plumb::cuda
