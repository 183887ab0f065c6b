#include "cuda/convolution.h"

#include <fmt/core.h>
#include <limits>

#include "cuda/finish_in_place.h"
#include "cuda/kernels.h"
#include "plumb/core/error.h"
#include "plumb/core/ops/convolution.h"

namespace plumb::cuda {
namespace {

constexpr size_t most_engines = 5;
/// Many engines index with 32 bits.
constexpr int64_t most_values = std::numeric_limits<int32_t>::max();
/// Ours is 256. This is what PyTorch declares, and so what cuDNN is best tried with.
constexpr int64_t declared_alignment = 32;
constexpr size_t base_workspace_bytes = 256 << 20;

constexpr int64_t first_id = 1;
constexpr int64_t second_id = 2;
constexpr int64_t result_id = 3;

/// cuDNN's names for the parts of an operation, with the tensors in the order of our op's operands.
struct Direction {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t window, alpha, beta, first, second, result;
};

constexpr Direction forward{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
constexpr Direction grad_input{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX};
constexpr Direction grad_weight{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW};

/// Sizes go in PyTorch's order, and the strides make it channels-last.
Descriptor describe(const TensorType& tensor, int64_t id) {
  const Shape& shape = tensor.shape;
  if (shape.count() > most_values) {
    throw InputError(fmt::format("a convolution on the GPU takes tensors of up to {} values, and {} has {}",
                                 most_values, tensor.text(), shape.count()));
  }
  const Shape::Index strides = shape.strides();
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, cudnn_type(tensor.dtype))
      .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape[0], shape[1], shape[2], shape[3]})
      .set_all(CUDNN_ATTR_TENSOR_STRIDES, {strides[0], strides[1], strides[2], strides[3]})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, declared_alignment)
      .finalize();
}

Descriptor describe(const Window& window) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {window.padding.h, window.padding.w})
      .set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {window.padding.h, window.padding.w})
      .set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, {window.dilation.h, window.dilation.w})
      .set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {window.stride.h, window.stride.w})
      .finalize();
}

/// cuDNN works out the groups from the channels of the images and of the filters.
Descriptor describe(const Node& node, const Direction& direction, const Window& window) {
  return Descriptor(direction.operation)
      .set(direction.first, describe(node.inputs[0], first_id))
      .set(direction.second, describe(node.inputs[1], second_id))
      .set(direction.result, describe(node.outputs[0], result_id))
      .set(direction.window, describe(window))
      .set(direction.alpha, 1.0F)
      .set(direction.beta, 0.0F)
      .finalize();
}

Descriptor describe(const Node& node) {
  if (const auto* op = node.op.as<ops::Conv2d>()) return describe(node, forward, op->geometry);
  if (const auto* op = node.op.as<ops::Conv2dGradInput>()) return describe(node, grad_input, op->geometry);
  return describe(node, grad_weight, node.op.as<ops::Conv2dGradWeight>()->geometry);
}

Kernel kernel_of(const EnginePlan& plan, const Node& node, const Context& context) {
  return {plan.name, plan.workspace_bytes,
          [descriptor = plan.descriptor, node, context](const Operands& operands) {
            const Descriptor addresses = convolution_addresses(operands.inputs[0], operands.inputs[1],
                                                               operands.outputs[0], operands.workspace);
            check(libraries().cudnnBackendExecute(context.cudnn, descriptor.raw(), addresses.raw()));
            finish_in_place(context, output_of(node, operands), node.outputs[0].shape,
                            node.op.is<ops::Conv2d>() ? input_of(node, operands, 2) : Buffer{},
                            finish_of(node, operands));
          }};
}

}  // namespace

std::vector<EnginePlan> plan_convolution(const Node& node, const PlannedGpu& gpu, size_t most) {
  // An engine that pads channels or changes the layout needs room for copies of its operands.
  const size_t operand_bytes = node.inputs[0].bytes() + node.inputs[1].bytes() + node.outputs[0].bytes();
  std::vector<EnginePlan> plans = plan_engines(describe(node), gpu,
                                               // For float32, tensor cores mean TF32.
                                               {.tensor_cores = node.tf32 || is_half(node.outputs[0].dtype),
                                                .workspace_bytes = base_workspace_bytes + 2 * operand_bytes,
                                                .plans = most});
  if (plans.empty()) {
    throw Error(fmt::format("cuDNN has no deterministic engine for {}; CUDNN_LOGLEVEL_DBG=2 makes it say why",
                            node.text()));
  }
  return plans;
}

Descriptor convolution_addresses(void* first, void* second, void* result, void* workspace) {
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {first_id, second_id, result_id})
      .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, {first, second, result})
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize();
}

std::vector<Kernel> convolution_kernels(const Node& node, const Context& context) {
  if (!node.op.is<ops::Conv2d, ops::Conv2dGradInput, ops::Conv2dGradWeight>()) return {};
  std::vector<Kernel> kernels;
  for (const EnginePlan& plan : plan_convolution(node, context.cudnn, most_engines)) {
    kernels.push_back(kernel_of(plan, node, context));
  }
  return kernels;
}

}  // namespace plumb::cuda
