#include "cuda/kernels.h"

namespace plumb::cuda {

std::vector<Kernel> kernels_for(const Node& node, const Context& context) {
  for (const auto family :
       {matmul_kernels, attention_kernels, convolution_kernels, recurrent_kernels, elementwise_kernels,
        movement_kernels, pooling_kernels, resample_kernels, normalization_kernels, embedding_kernels,
        indexing_kernels, along_axis_kernels, loss_kernels, update_kernels, scalar_kernels, batching_kernels,
        plain_recurrent_kernels, ctc_kernels, rotary_kernels}) {
    if (std::vector<Kernel> kernels = family(node, context); !kernels.empty()) return kernels;
  }
  return {};
}

}  // namespace plumb::cuda
