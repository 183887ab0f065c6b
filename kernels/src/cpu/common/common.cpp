#include "cpu/common/common.h"

#include "cpu/common/kernels.h"
#include "plumb/core/ops/pooling.h"

namespace plumb::cpu {

bool is_wide_average(const Op& op) {
  const auto* average = op.as<ops::AvgPool>();
  return average != nullptr && average->geometry.kernel.area() > most_float_terms;
}

std::optional<Kernel> common_kernel(const Node& node, ThreadPool& pool) {
  using namespace common;
  if (!node.epilogue.empty()) return std::nullopt;
  for (const auto part :
       {movement_kernel, reduction_kernel, embedding_kernel, indexing_kernel, ranking_kernel, softmax_kernel,
        line_sum_kernel, group_norm_kernel, resample_kernel, ctc_kernel, counter_kernel}) {
    if (auto kernel = part(node, pool)) return kernel;
  }
  return std::nullopt;
}

}  // namespace plumb::cpu
