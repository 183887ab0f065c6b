#pragma once

#include "cpu/tuned/context.h"

namespace plumb::cpu::tuned {

/// A weight's gradient in parts that threads sum separately. Each part is its transpose, [rows, columns].
class PartialSums {
 public:
  PartialSums(const Context& context, Workspace& workspace, int64_t rows, int64_t columns, int64_t parts)
      : context_(context), columns_(columns), parts_(parts), sums_(workspace.add(rows * columns, parts)) {}

  float* at(const Operands& operands, int64_t part) const { return sums_.at(operands, part); }

  /// Adds up some rows of the parts, in a fixed order, into `result` [columns, rows.size()].
  void gather(const Operands& operands, Range rows, float* result) const {
    const int64_t strip = std::clamp<int64_t>(rows.size() / context_.threads(), 1, 32);
    context_.pool.for_ranges(
        rows.size(), round_up(grain_for(parts_ * columns_), strip), [&](int64_t begin, int64_t end) {
          for (int64_t first = begin; first < end; first += strip) {
            const int64_t height = std::min(strip, end - first);
            const int64_t offset = (rows.begin + first) * columns_;
            float* const sum = at(operands, 0) + offset;
            for (int64_t part = 1; part < parts_; ++part)
              context_.simd.add(sum, at(operands, part) + offset, height * columns_, sum);
            context_.simd.transpose(sum, columns_, height, columns_, result + first, rows.size());
          }
        });
  }

 private:
  Context context_;
  int64_t columns_, parts_;
  Scratch<float> sums_;
};

}  // namespace plumb::cpu::tuned
