#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "cuda/backend.h"
#include "cuda/code/operands.h"
#include "fusion.h"
#include "plumb/core/device.h"
#include "plumb/kernels/devices.h"

namespace plumb::cuda {

/// A GPU that is not there. Kernels are planned for it, and their launches are only counted.
struct Description {
  /// CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR
  Descriptor properties;
  int64_t launches = 0;
};

/// Those that kernels are using, by their nodes' signatures.
using AttentionPlans = std::map<std::string, std::weak_ptr<const struct AttentionPlan>>;

/// What every CUDA kernel runs on. It is cheap to copy, and what it points to belongs to the device.
struct Context {
  cudaStream_t stream = nullptr;
  cudnnHandle_t cudnn = nullptr;
  cublasLtHandle_t cublas = nullptr;
  int multiprocessors = 0;
  /// The most that a block can ask for.
  size_t shared_bytes = 0;
  /// In place of the stream and the handles.
  Description* described = nullptr;
  std::shared_ptr<AttentionPlans> attention_plans = std::make_shared<AttentionPlans>();

  /// Every launch and library call goes through here. `call` returns its status.
  template <class Call>
  void issue(const Call& call, std::source_location where = std::source_location::current()) const {
    if (described == nullptr) return check(call(), where);
    ++described->launches;
  }

  void clear(void* address, size_t bytes) const {
    issue([&] { return runtime().cudaMemsetAsync(address, 0, bytes, stream); });
  }

  void copy(void* to, const void* from, size_t bytes) const {
    issue([&] { return runtime().cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream); });
  }

  /// More than 48 KiB must be asked for ahead.
  template <class Arguments>
  void allow_shared_memory(const Entry<Arguments>& entry, size_t bytes) const {
    if (described != nullptr) return;
    check(runtime().cudaFuncSetAttribute(entry.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         static_cast<int>(bytes)));
  }

  /// Enqueues one of our kernels on a one-dimensional grid.
  template <class Arguments>
  void launch(const Entry<Arguments>& entry, int64_t blocks, Arguments arguments,
              size_t dynamic_shared = 0) const {
    void* pointer = &arguments;
    issue([&] {
      return runtime().cudaLaunchKernel(entry.function, dim3(static_cast<unsigned>(blocks)),
                                        dim3(entry.threads), &pointer, dynamic_shared, stream);
    });
  }

  /// The same for a kernel that strides over `items` by the size of its grid, which is kept to what fills the
  /// GPU.
  template <class Arguments>
  void launch_over(const Entry<Arguments>& entry, int64_t items, const Arguments& arguments) const {
    launch(entry, std::min(ceil_div(items, entry.threads), int64_t{multiprocessors} * 4096 / entry.threads),
           arguments);
  }

  /// The same over `count` values, a pack to an item.
  template <class Arguments>
  void launch_over(const Packings<Arguments>& kernel, Packing packing, int64_t count,
                   const Arguments& arguments) const {
    launch_over(kernel.of(packing), count / packing.width, arguments);
  }
};

inline Buffer input_of(const Node& node, const Operands& operands, size_t index) {
  return {operands.inputs[index], node.inputs[index].dtype};
}

inline Buffer output_of(const Node& node, const Operands& operands, size_t index = 0) {
  return {operands.outputs[index], node.outputs[index].dtype};
}

inline Buffer output_if_read(const Node& node, const Operands& operands, size_t index) {
  const bool is_read = index < node.outputs.size() && !node.outputs[index].unread;
  return is_read ? output_of(node, operands, index) : Buffer{};
}

inline Epilogue epilogue_of(const FixedEpilogue& steps, DType type, const Operands& operands) {
  return {{steps.addend_in(operands), type}, steps.relu, {steps.relu_output_in(operands), type}};
}

inline Epilogue epilogue_of(const Node& node, const Operands& operands) {
  return epilogue_of(*FixedEpilogue::of(node), node.outputs[0].dtype, operands);
}

}  // namespace plumb::cuda
