#include "cuda/code/plain_recurrent.h"

#include "cuda/kernels.h"
#include "plumb/core/ops/plain_recurrent.h"
#include "time_loop.h"

namespace plumb::cuda {

std::vector<Kernel> plain_recurrent_kernels(const Node& node, const Context& context) {
  if (ops::PlainRecurrence::of(node.op) == nullptr) return {};
  std::vector<Kernel> kernels = matmul_kernels(product_of_step(node), context);
  for (Kernel& kernel : kernels) {
    kernel = time_loop(node, kernel, [=](const PlainStep& step) {
      context.launch_over(finish_plain_step, step.rows * step.hidden, step);
    });
  }
  return kernels;
}

Node with_few_steps(Node node) {
  const auto shorten = [](Value& sequence) {
    if (sequence.shape.rank() == 3 && sequence.shape[1] > 4)
      sequence = Value{{sequence.shape.with(1, 4), sequence.dtype}};
  };
  std::ranges::for_each(node.inputs, shorten);
  std::ranges::for_each(node.outputs, shorten);
  return node;
}

}  // namespace plumb::cuda
