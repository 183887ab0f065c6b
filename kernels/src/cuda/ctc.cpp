#include "cuda/code/ctc.h"

#include "cuda/kernels.h"
#include "plumb/core/ops/ctc.h"

namespace plumb::cuda {

std::vector<Kernel> ctc_kernels(const Node& node, const Context& context) {
  if (!node.op.is<ops::Ctc>()) return {};
  const CtcProblem sizes = CtcProblem::of(node);
  const int64_t blocks = std::min(sizes.rows, int64_t{4} * context.multiprocessors);
  return {{"forward-backward", blocks * sizes.table_values() * sizeof(double), [=](const Operands& at) {
             context.launch(align_transcripts, blocks, {sizes.with(at), static_cast<double*>(at.workspace)});
           }}};
}

}  // namespace plumb::cuda
