#pragma once

#include "cuda/code/tiling.h"
#include "cuda/context.h"

namespace plumb::cuda {

RowTiling row_tiling(int64_t rows, int64_t columns);

/// What a kernel does with the columns of a matrix.
struct ColumnWork {
  int64_t rows, columns;
  int width;
  /// How many totals it finds for each column.
  int sums;
  /// Whether it then goes over the rows again.
  bool sweeps = false;
  /// Whether it is rows, not columns, that are neighbours in memory.
  bool column_major = false;
};

/// Launches a kernel that is built on ColumnShare: once if the columns are short, and otherwise twice.
class ColumnPasses {
 public:
  ColumnPasses(const Context& context, const ColumnWork& work);

  size_t workspace_bytes() const;

  /// Sets `arguments.tiling`.
  template <class Arguments>
  void enqueue(const Widths<Arguments>& kernel, Arguments arguments, void* workspace) const {
    const Entry<Arguments>& entry = kernel.of(work_.width);
    const int64_t blocks = int64_t{tiling_.strips} * tiling_.parts;
    arguments.tiling = tiling_;
    arguments.tiling.partials = static_cast<float*>(workspace);
    context_.launch(entry, blocks, arguments);
    if (tiling_.pass != ColumnTiling::first) return;
    arguments.tiling.pass = ColumnTiling::second;
    context_.launch(entry, work_.sweeps ? blocks : tiling_.strips, arguments);
  }

 private:
  Context context_;
  ColumnWork work_;
  ColumnTiling tiling_;
};

}  // namespace plumb::cuda
