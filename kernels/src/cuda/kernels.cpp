#include "cuda/kernels.h"

#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/pooling.h"

namespace plumb::cuda {

std::vector<Kernel> kernels_for(const Node& node, const Context& context) {
  for (const auto family : {matmul_kernels, attention_kernels, convolution_kernels, recurrent_kernels,
                            elementwise_kernels, movement_kernels, pooling_kernels, resample_kernels,
                            normalization_kernels, embedding_kernels, indexing_kernels, along_axis_kernels,
                            loss_kernels, update_kernels, scalar_kernels, batching_kernels}) {
    if (std::vector<Kernel> kernels = family(node, context); !kernels.empty()) return kernels;
  }
  return {};
}

bool takes_epilogue(const Node& node) {
  if (node.op.is<ops::Binary>())
    return node.inputs[0].shape == node.inputs[1].shape && is_floating(node.inputs[0].dtype);
  return node.op.is<ops::MatMul, ops::Conv2d, ops::Conv2dGradInput, ops::BatchNorm, ops::BatchNormGrad,
                    ops::MaxPoolGrad, ops::AvgPoolGrad, ops::Dropout>();
}

}  // namespace plumb::cuda
