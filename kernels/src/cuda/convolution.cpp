#include "cuda/convolution.h"

#include <cmath>
#include <fmt/core.h>
#include <limits>

#include "cuda/epilogue_pass.h"
#include "cuda/kernels.h"
#include "plumb/core/error.h"
#include "plumb/core/ops/convolution.h"
#include "plumb/core/reference.h"
#include "workspace.h"

namespace plumb::cuda {
namespace {

constexpr size_t most_engines = 5;
constexpr size_t most_fused_engines = 3;
/// Many engines index with 32 bits.
constexpr int64_t most_values = std::numeric_limits<int32_t>::max();
/// Ours is 256. This is what PyTorch declares, and so what cuDNN is best tried with.
constexpr int64_t declared_alignment = 32;
constexpr size_t base_workspace_bytes = 256 << 20;

constexpr int64_t first_id = 1;
constexpr int64_t second_id = 2;
constexpr int64_t result_id = 3;
constexpr int64_t bias_id = 4;
/// Those from here on are of values that never reach memory.
constexpr int64_t first_virtual_id = 5;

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
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, id >= first_virtual_id)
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

const ConvGeometry& geometry_of(const Node& node) {
  if (const auto* op = node.op.as<ops::Conv2d>()) return op->geometry;
  if (const auto* op = node.op.as<ops::Conv2dGradInput>()) return op->geometry;
  return node.op.as<ops::Conv2dGradWeight>()->geometry;
}

/// cuDNN works out the groups from the channels of the images and of the filters.
Descriptor describe(const Node& node, const Direction& direction, const Window& window,
                    const Descriptor& result) {
  return Descriptor(direction.operation)
      .set(direction.first, describe(node.inputs[0], first_id))
      .set(direction.second, describe(node.inputs[1], second_id))
      .set(direction.result, result)
      .set(direction.window, describe(window))
      .set(direction.alpha, 1.0F)
      .set(direction.beta, 0.0F)
      .finalize();
}

Descriptor describe(const Node& node) {
  const Direction& direction = node.op.is<ops::Conv2d>()            ? forward
                               : node.op.is<ops::Conv2dGradInput>() ? grad_input
                                                                    : grad_weight;
  return describe(node, direction, geometry_of(node), describe(node.outputs[0], result_id));
}

/// Its second operand, if it has one, and the finalising are left to the caller.
Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor& y) {
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings.set(CUDNN_ATTR_POINTWISE_MODE, mode).set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
  if (mode == CUDNN_POINTWISE_RELU_FWD)
    settings.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN);
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings.finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
}

EngineLimits limits_for(const Node& node, size_t most) {
  // An engine that pads channels or changes the layout needs room for copies of its operands.
  const size_t operands = node.inputs[0].bytes() + node.inputs[1].bytes() + node.outputs[0].bytes();
  // For float32, tensor cores mean TF32.
  return {.tensor_cores = node.tf32 || is_half(node.outputs[0].dtype),
          .workspace_bytes = base_workspace_bytes + 2 * operands,
          .plans = most};
}

/// Both faults are in cuDNN 9.14 and 9.19.
std::optional<int64_t> erratum_for(const Node& node) {
  // It gives 0 for minus infinity, which would hide an overflow from the loss scaler.
  if (node.op.is<ops::Conv2d>()) return 47;
  // It keeps only three digits.
  if (node.op.is<ops::Conv2dGradWeight>() && geometry_of(node).kernel == 5) return 17;
  return std::nullopt;
}

void execute(const EnginePlan& plan, const Context& context, const Operands& at, bool with_bias) {
  const Descriptor addresses = convolution_addresses(at.inputs[0], at.inputs[1], at.outputs[0], at.workspace,
                                                     with_bias ? at.inputs[2] : nullptr);
  context.issue(
      [&] { return libraries().cudnnBackendExecute(context.cudnn, plan.descriptor.raw(), addresses.raw()); });
}

/// A ReLU that turned NaN into 0 would hide an overflow from the loss scaler. cuDNN's fast engines make no
/// promise either way, so each is tried on operands that are all NaN.
bool keeps_nan(const EnginePlan& plan, const Node& node, const Context& context) {
  if (plan.has(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP)) return true;
  const Value& y = node.outputs[0];
  Workspace layout;
  const Scratch nans =
      layout.add(std::max({node.inputs[0].bytes(), node.inputs[1].bytes(), node.inputs[2].bytes()}));
  const Scratch result = layout.add(y.bytes());
  const Scratch workspace = layout.add(plan.workspace_bytes);
  Operands block;
  if (runtime().cudaMalloc(&block.workspace, layout.bytes()) != cudaSuccess) {
    runtime().cudaGetLastError();
    return false;
  }
  const std::unique_ptr<void, cudaError_t (*)(void*)> owner(block.workspace, runtime().cudaFree);
  check(runtime().cudaMemsetAsync(nans.at(block), 0xff, result.at(block) - nans.at(block), context.stream));
  context.clear(result.at(block), y.bytes());
  try {
    execute(plan, context,
            {.inputs = {nans.at(block), nans.at(block), nans.at(block)},
             .outputs = {result.at(block)},
             .workspace = workspace.at(block)},
            /*with_bias=*/true);
  } catch (const Error&) {
    return false;
  }
  float first = 0;
  check(runtime().cudaMemcpyAsync(&first, result.at(block), size_of(y.dtype), cudaMemcpyDeviceToHost,
                                  context.stream));
  check(runtime().cudaStreamSynchronize(context.stream));
  return std::isnan(to_array({{1}, y.dtype}, &first).values[0]);
}

}  // namespace

std::vector<EnginePlan> plan_convolution(const Node& node, const PlannedGpu& gpu, size_t most) {
  EngineLimits limits = limits_for(node, most);
  limits.erratum = erratum_for(node);
  std::vector<EnginePlan> plans = plan_engines({describe(node)}, gpu, limits);
  if (plans.empty()) {
    throw Error(fmt::format("cuDNN has no deterministic engine for {}; CUDNN_LOGLEVEL_DBG=2 makes it say why",
                            node.text()));
  }
  return plans;
}

std::vector<EnginePlan> plan_convolution_with_relu(const Node& node, const PlannedGpu& gpu, size_t most) try {
  const Value& y = node.outputs[0];
  const Descriptor product = describe({y.shape, DType::float32}, first_virtual_id);
  const Descriptor biased = describe({y.shape, DType::float32}, first_virtual_id + 1);
  const Descriptor bias = describe({{1, y.shape[1], 1, 1}, node.inputs[2].dtype}, bias_id);
  EngineLimits limits = limits_for(node, most);
  limits.may_compile = false;
  return plan_engines({describe(node, forward, node.op.as<ops::Conv2d>()->geometry, product),
                       pointwise(CUDNN_POINTWISE_ADD, product, biased)
                           .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, bias)
                           .finalize(),
                       pointwise(CUDNN_POINTWISE_RELU_FWD, biased, describe(y, result_id)).finalize()},
                      gpu, limits);
} catch (const Error&) {
  // A chain that none of its engines knows may be refused at any stage, and with any status.
  return {};
}

Descriptor convolution_addresses(void* first, void* second, void* result, void* workspace, void* bias) {
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  if (bias == nullptr) {
    pack.set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {first_id, second_id, result_id})
        .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, {first, second, result});
  } else {
    pack.set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {first_id, second_id, result_id, bias_id})
        .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, {first, second, result, bias});
  }
  return pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace).finalize();
}

std::vector<Kernel> convolution_kernels(const Node& node, const Context& context) {
  if (!node.op.is<ops::Conv2d, ops::Conv2dGradInput, ops::Conv2dGradWeight>()) return {};
  const bool has_bias = node.op.is<ops::Conv2d>() && node.inputs[2].present();
  const FixedEpilogue epilogue = *FixedEpilogue::of(node);
  const EpiloguePass rest(node, has_bias, epilogue);
  const Description* described = context.described;
  std::vector<Kernel> kernels;
  for (const EnginePlan& plan : described != nullptr ? plan_convolution(node, described->properties, 1)
                                                     : plan_convolution(node, context.cudnn, most_engines)) {
    const auto enqueue = [=](const Operands& at) {
      execute(plan, context, at, /*with_bias=*/false);
      rest.enqueue(context, at);
    };
    kernels.push_back({plan.name, plan.workspace_bytes, enqueue, rest.moved_bytes()});
  }
  // After cuDNN's, of which the library path takes the first.
  if (std::optional<Kernel> own = depthwise_kernel(node, context, geometry_of(node))) kernels.push_back(*own);
  std::ranges::move(patch_kernels(node, context, geometry_of(node)), std::back_inserter(kernels));
  if (described != nullptr || !has_bias || !epilogue.relu || epilogue.operand_count() > 0) return kernels;
  for (const EnginePlan& plan : plan_convolution_with_relu(node, context.cudnn, most_fused_engines)) {
    if (!keeps_nan(plan, node, context)) continue;
    const auto enqueue = [=](const Operands& at) { execute(plan, context, at, /*with_bias=*/true); };
    kernels.push_back({plan.name + "+bias+relu", plan.workspace_bytes, enqueue, 0});
  }
  return kernels;
}

}  // namespace plumb::cuda
