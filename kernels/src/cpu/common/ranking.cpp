#include "plumb/core/ops/ranking.h"

#include <cmath>
#include <numeric>

#include "cpu/common/kernels.h"
#include "cpu/common/line_blocks.h"
#include "workspace.h"

namespace plumb::cpu::common {
namespace {

/// Whether one value is ranked strictly before another.
struct Precedes {
  template <class T>
  bool operator()(T a, T b) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isunordered(a, b)) [[unlikely]]
        return std::isnan(a) != std::isnan(b) && std::isnan(a) == nan_first;
    }
    return largest_first ? a > b : a < b;
  }

  bool largest_first, nan_first;
};

template <class T, class Block>
void first_of_each_line(const Precedes precedes, const Block at, const T* x, T* values, int64_t* places) {
  std::array<T, most_block_lines> best;
  std::array<int64_t, most_block_lines> found;
  for (int64_t line = 0; line < at.lines; ++line) {
    best[line] = x[at(line, 0)];
    found[line] = 0;
  }
  at.for_each([&](int64_t line, int64_t i) {
    if (!precedes(x[at(line, i)], best[line])) return;
    best[line] = x[at(line, i)];
    found[line] = i;
  });
  const int64_t first = at.with_length(1).first;
  std::copy_n(best.begin(), at.lines, values + first);
  std::copy_n(found.begin(), at.lines, places + first);
}

/// Leaves the first `count` places of a line at the front of `order`, sorted.
template <class T>
void sort_leading_places(Precedes precedes, const T* x, int64_t stride, std::span<int64_t> order,
                         int64_t count) {
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + count, [=](int64_t a, int64_t b) {
    return a < b ? !precedes(x[b * stride], x[a * stride]) : precedes(x[a * stride], x[b * stride]);
  });
}

template <class T>
Kernel rank_lines(const Node& node, const ops::Ranking& op, ThreadPool& pool) {
  const int64_t length = node.inputs[0].shape[op.axis];
  const LineBlocks blocks(Lines::of(node, op.axis), length);
  const Precedes precedes{op.largest_first, op.nan_first};
  if (op.count == 1) {
    return {"scan", 0, [=, &pool](const Operands& at) {
              blocks.run(pool, [&](const auto& block, int /*thread*/) {
                first_of_each_line(precedes, block, at.in<T>(0), at.out<T>(0), at.out<int64_t>(1));
              });
            }};
  }
  Workspace workspace;
  const Scratch<int64_t> orders = workspace.add_per_thread<int64_t>(length, pool.size());
  return workspace.kernel("partial sort", [=, count = op.count, &pool](const Operands& at) {
    blocks.run(pool, [&](const auto& block, int thread) {
      const std::span order(orders.at(at, thread), length);
      const auto result = block.with_length(count);
      for (int64_t line = 0; line < block.lines; ++line) {
        sort_leading_places(precedes, at.in<T>(0) + block(line, 0), block.inner, order, count);
        for (int64_t i = 0; i < count; ++i) {
          at.out<T>(0)[result(line, i)] = at.in<T>(0)[block(line, order[i])];
          at.out<int64_t>(1)[result(line, i)] = order[i];
        }
      }
    });
  });
}

}  // namespace

std::optional<Kernel> ranking_kernel(const Node& node, ThreadPool& pool) {
  const ops::Ranking* op = ops::Ranking::of(node.op);
  if (op == nullptr) return std::nullopt;
  return with_element_type(node.inputs[0].dtype,
                           [&]<class T>(T /*type*/) { return rank_lines<T>(node, *op, pool); });
}

}  // namespace plumb::cpu::common
