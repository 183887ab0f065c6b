#include "plumb/core/ops/ctc.h"

#include "cpu/common/kernels.h"
#include "ctc_row.h"
#include "workspace.h"

namespace plumb::cpu::common {

std::optional<Kernel> ctc_kernel(const Node& node, ThreadPool& pool) {
  if (!node.op.is<ops::Ctc>()) return std::nullopt;
  const CtcProblem sizes = CtcProblem::of(node);
  Workspace workspace;
  const Scratch<double> tables = workspace.add_per_thread<double>(sizes.table_values(), pool.size());
  return workspace.kernel("forward-backward", [=, &pool](const Operands& at) {
    const CtcProblem problem = sizes.with(at);
    const auto in_turn = [](int64_t count, const auto& body) {
      for (int64_t i = 0; i < count; ++i) body(i);
    };
    pool.run(problem.rows,
             [&](int64_t row, int thread) { CtcRow(problem, row, tables.at(at, thread), in_turn).run(); });
  });
}

}  // namespace plumb::cpu::common
