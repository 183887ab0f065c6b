#pragma once

#include "cpu/tuned/context.h"

namespace plumb::cpu::tuned {

/// Two sums for each column of a matrix, on all threads and in a fixed order. Short runs of rows are summed
/// in float, and the runs in double.
class ColumnTotals {
 public:
  ColumnTotals(const Context& context, Workspace& workspace, int64_t most_rows, int64_t columns)
      : context_(context),
        columns_(columns),
        parts_(std::min(ceil_div(most_rows, std::max<int64_t>(4 * grain_for(columns), 32)),
                        int64_t{context.threads()} * ThreadPool::tasks_per_thread)),
        runs_(workspace.add(2 * columns, parts_)),
        totals_(workspace.add<double>(2 * columns, parts_)) {}

  /// add(rows, thread, first, second) adds to two zeroed rows of sums. With `pivots`, those are sums of
  /// deviations from the run's first row of that matrix and of their squares, and the totals are of the
  /// values and of theirs. Returns the first totals, followed by the second.
  template <class Add, class T = float>
  const double* operator()(const Operands& operands, int64_t rows, const Add& add,
                           const T* pivots = nullptr) const {
    context_.pool.run(parts_, [&](int64_t part, int thread) {
      float* const run = runs_.at(operands, part);
      double* const totals = totals_.at(operands, part);
      std::fill_n(totals, 2 * columns_, 0.0);
      for_blocks(part_of(rows, parts_, part), run_rows, [&](Range some) {
        std::fill_n(run, 2 * columns_, 0.0F);
        add(some, thread, run, run + columns_);
        for (int64_t i = 0; i < 2 * columns_; ++i) totals[i] += run[i];
        for (int64_t column = 0; pivots != nullptr && column < columns_; ++column) {
          const double pivot = pivots[some.begin * columns_ + column];
          const double shift = pivot * static_cast<double>(some.size());
          totals[column] += shift;
          totals[columns_ + column] += pivot * (shift + 2.0 * run[column]);
        }
      });
    });
    double* const totals = totals_.at(operands);
    for (int64_t part = 1; part < parts_; ++part) {
      const double* more = totals_.at(operands, part);
      for (int64_t i = 0; i < 2 * columns_; ++i) totals[i] += more[i];
    }
    return totals;
  }

  /// Plain sums.
  template <class T>
  void sum(const Operands& operands, const T* matrix, int64_t rows, float* result) const {
    store((*this)(operands, rows,
                  [&](Range some, int /*thread*/, float* first, float* /*second*/) {
                    context_.simd_for<T>().column_sums(matrix + some.begin * columns_, some.size(), columns_,
                                                       first);
                  }),
          result);
  }

  void store(const double* totals, float* result) const {
    for (int64_t column = 0; column < columns_; ++column) result[column] = static_cast<float>(totals[column]);
  }

 private:
  static constexpr int64_t run_rows = 128;

  Context context_;
  int64_t columns_, parts_;
  Scratch<float> runs_;
  Scratch<double> totals_;
};

}  // namespace plumb::cpu::tuned
