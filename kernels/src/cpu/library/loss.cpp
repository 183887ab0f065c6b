#include "plumb/core/ops/loss.h"

#include "cpu/cross_entropy.h"
#include "cpu/library/arrays.h"
#include "cpu/library/kernels.h"

namespace plumb::cpu::library {

std::optional<Kernel> loss_kernel(const Node& node, ThreadPool& pool) {
  if (!node.op.is<ops::CrossEntropy>()) return std::nullopt;
  using Given = Eigen::Map<const Eigen::ArrayXf>;
  return cross_entropy_kernel(
      "eigen", node, pool,
      {.largest = [](const float* x, int64_t count) { return Given(x, count).maxCoeff(); },
       .exponentiate = [](float* x, int64_t count) { Floats(x, count) = Given(x, count).exp(); },
       .sum = [](const float* x, int64_t count) { return sum_of_row(Given(x, count)); }});
}

}  // namespace plumb::cpu::library
