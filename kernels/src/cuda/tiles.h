#pragma once

#include "cuda/code/tiling.h"
#include "cuda/context.h"

namespace plumb::cuda {

RowTiling row_tiling(int64_t rows, int64_t columns);

/// What a kernel does with the columns of a matrix.
struct ColumnWork {
  int64_t rows, columns;
  Packing packing;
  /// How many totals it finds for each column.
  int sums;
  /// Whether it then goes over the rows again.
  bool sweeps = false;
  /// Whether it is rows, not columns, that are neighbours in memory.
  bool column_major = false;
};

/// `resident_blocks` is that of the kernel.
ColumnTiling column_tiling(const ColumnWork& work, int multiprocessors, int resident_blocks);

/// Launches a kernel that is built on ColumnShare: once if the columns are short, and otherwise twice.
template <class Arguments>
class ColumnPasses {
 public:
  ColumnPasses(const Context& context, const Packings<Arguments>& kernel, const ColumnWork& work)
      : context_(context),
        entry_(kernel.of(work.packing)),
        work_(work),
        tiling_(column_tiling(work, context.multiprocessors, entry_.resident_blocks)) {}

  size_t workspace_bytes() const {
    return tiling_.pass == ColumnTiling::first ? sizeof(float) * tiling_.parts * work_.sums * work_.columns
                                               : 0;
  }

  /// Sets `arguments.tiling`.
  void enqueue(Arguments arguments, void* workspace) const {
    const int64_t blocks = int64_t{tiling_.strips} * tiling_.parts;
    arguments.tiling = tiling_;
    arguments.tiling.partials = static_cast<float*>(workspace);
    context_.launch(entry_, blocks, arguments);
    if (tiling_.pass != ColumnTiling::first) return;
    arguments.tiling.pass = ColumnTiling::second;
    context_.launch(entry_, work_.sweeps ? blocks : tiling_.strips, arguments);
  }

 private:
  Context context_;
  Entry<Arguments> entry_;
  ColumnWork work_;
  ColumnTiling tiling_;
};

}  // namespace plumb::cuda
