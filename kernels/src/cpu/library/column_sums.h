#pragma once

#include "cpu/library/arrays.h"
#include "cpu/thread_pool.h"
#include "workspace.h"

namespace plumb::cpu::library {

/// Sums the rows of a matrix that is never stored, in a fixed order.
class ColumnSums {
 public:
  ColumnSums(int64_t rows, int64_t width, int threads, Workspace& workspace)
      : rows_(rows),
        width_(width),
        part_rows_(std::max(ceil_div(rows, threads), grain_for(width))),
        parts_(ceil_div(rows, part_rows_)),
        recent_(workspace.add(width, parts_)),
        totals_(workspace.add<double>(width, parts_)) {}

  /// add_row(total, row) adds one row. The sum of all lies in the workspace until the next call.
  template <class AddRow>
  Values<double> operator()(ThreadPool& pool, const Operands& at, const AddRow& add_row) const {
    pool.run(parts_, [&](int64_t part, int) {
      Floats recent(recent_.at(at, part), width_);
      total_of(at, part).setZero();
      const int64_t end = std::min(rows_, (part + 1) * part_rows_);
      for (int64_t first = part * part_rows_; first < end; first += float_rows) {
        recent.setZero();
        for (int64_t row = first; row < std::min(end, first + float_rows); ++row) add_row(recent.data(), row);
        total_of(at, part) += recent.cast<double>();
      }
    });
    for (int64_t part = 1; part < parts_; ++part) total_of(at, 0) += total_of(at, part);
    return total_of(at, 0);
  }

 private:
  /// Float32 is quick, but loses too much over more rows than this.
  static constexpr int64_t float_rows = 32;

  Values<double> total_of(const Operands& at, int64_t part) const { return {totals_.at(at, part), width_}; }

  int64_t rows_, width_, part_rows_, parts_;
  Scratch<float> recent_;
  Scratch<double> totals_;
};

}  // namespace plumb::cpu::library
