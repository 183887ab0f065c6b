#include "plumb/core/ops/sums.h"

#include "cpu/common/kernels.h"
#include "cpu/common/line_blocks.h"

namespace plumb::cpu::common {
namespace {

template <class T>
Kernel running_sums(const Node& node, const ops::CumSum& op, ThreadPool& pool) {
  using Result = std::conditional_t<std::is_floating_point_v<T>, T, int64_t>;
  const int64_t length = node.inputs[0].shape[op.axis];
  const LineBlocks blocks(Lines::of(node, op.axis), length);
  return {"running sums", 0, [=, &pool](const Operands& at) {
            blocks.run(pool, [&, x = at.in<T>(0), y = at.out<Result>()](const auto block, int /*thread*/) {
              std::array<TotalOf<T>, most_block_lines> totals;
              std::fill_n(totals.begin(), block.lines, 0);
              block.for_each([&](int64_t line, int64_t i) {
                const int64_t offset = block(line, op.from_the_end ? length - 1 - i : i);
                y[offset] = static_cast<Result>(totals[line] += x[offset]);
              });
            });
          }};
}

template <class T>
Kernel integer_sums(const Node& node, int axis, ThreadPool& pool) {
  const LineBlocks blocks(Lines::of(node, axis), node.inputs[0].shape[axis]);
  return {"sums", 0, [=, &pool](const Operands& at) {
            blocks.run(pool, [&, x = at.in<T>(0)](const auto block, int /*thread*/) {
              block.fold(
                  at.out<uint64_t>() + block.with_length(1).first, uint64_t{0},
                  [&](int64_t line, int64_t i) { return static_cast<uint64_t>(x[block(line, i)]); },
                  std::plus());
            });
          }};
}

}  // namespace

std::optional<Kernel> line_sum_kernel(const Node& node, ThreadPool& pool) {
  if (!node.op.is<ops::CumSum, ops::IntegerSum>()) return std::nullopt;
  return with_element_type(node.inputs[0].dtype, [&]<class T>(T /*type*/) {
    if constexpr (std::is_integral_v<T>) {
      if (const auto* op = node.op.as<ops::IntegerSum>()) return integer_sums<T>(node, op->axis, pool);
    }
    return running_sums<T>(node, *node.op.as<ops::CumSum>(), pool);
  });
}

}  // namespace plumb::cpu::common
