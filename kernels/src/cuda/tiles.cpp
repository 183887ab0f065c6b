#include "cuda/tiles.h"

#include <bit>

namespace plumb::cuda {
namespace {

/// Narrow strips leave few parts to each, and every block of a second pass reads all the parts of its strip.
constexpr int64_t strip_columns = 32;
constexpr int64_t blocks_per_multiprocessor = 2;
/// Up to here a thread's rows are expected to take less time than a second launch.
constexpr int64_t most_rows_in_one_pass = 16;
constexpr int64_t fewest_loads_per_thread = 4;

/// The threads that are worth giving to `items` loads: a power of two, up to a block.
int64_t threads_for(int64_t items, int64_t per_thread) {
  const auto threads = static_cast<uint64_t>(std::min<int64_t>(ceil_div(items, per_thread), tile_threads));
  return static_cast<int64_t>(std::bit_ceil(threads));
}

ColumnTiling column_tiling(const ColumnWork& work, int multiprocessors) {
  const int64_t packs = work.columns / work.width;
  const int64_t coalescing = work.column_major ? 1 : strip_columns / work.width;
  const int64_t left_by_rows = tile_threads / threads_for(work.rows, fewest_loads_per_thread);
  const int64_t lanes = std::min(std::max(coalescing, left_by_rows), threads_for(packs, 1));
  const int64_t strips = ceil_div(packs, lanes);

  const int64_t thread_rows = ceil_div(work.rows, tile_threads / lanes);
  const int64_t filling = std::max<int64_t>(blocks_per_multiprocessor * multiprocessors / strips, 1);
  const bool stays_whole = work.sums > 0 && thread_rows <= most_rows_in_one_pass;
  const int64_t parts = stays_whole ? 1 : std::min(ceil_div(thread_rows, fewest_loads_per_thread), filling);
  const ColumnTiling::Pass summing = parts == 1 ? ColumnTiling::whole : ColumnTiling::first;
  return {.rows = work.rows,
          .columns = work.columns,
          .lanes = static_cast<unsigned>(lanes),
          .strips = static_cast<unsigned>(strips),
          .parts = static_cast<unsigned>(parts),
          .pass = work.sums > 0 ? summing : ColumnTiling::none,
          .partials = nullptr};
}

}  // namespace

RowTiling row_tiling(int64_t rows, int64_t columns) {
  return {rows, columns,
          static_cast<unsigned>(threads_for(columns / width_for(columns), fewest_loads_per_thread))};
}

ColumnPasses::ColumnPasses(const Context& context, const ColumnWork& work)
    : context_(context), work_(work), tiling_(column_tiling(work, context.multiprocessors)) {}

size_t ColumnPasses::workspace_bytes() const {
  return tiling_.pass == ColumnTiling::first ? sizeof(float) * tiling_.parts * work_.sums * work_.columns : 0;
}

}  // namespace plumb::cuda
