#pragma once

#include <algorithm>
#include <functional>

#include "cpu/thread_pool.h"
#include "workspace.h"

namespace plumb::cpu::common {

/// Adds up `count` arrays of `values` sums, in order, and rounds the totals into output 0.
inline void store_total_of_parts(ThreadPool& pool, const Operands& at, Scratch<double> parts, int64_t count,
                                 int64_t values) {
  pool.for_ranges(values, grain_for(count), [&](int64_t begin, int64_t end) {
    double* const total = parts.at(at);
    for (int64_t part = 1; part < count; ++part)
      std::transform(total + begin, total + end, parts.at(at, part) + begin, total + begin, std::plus());
    std::transform(total + begin, total + end, at.out() + begin,
                   [](double sum) { return static_cast<float>(sum); });
  });
}

}  // namespace plumb::cpu::common
