#pragma once

#include <algorithm>
#include <string>

#include "cuda/api.h"
#include "cuda/code/operands.h"
#include "plumb/core/device.h"
#include "plumb/kernels/devices.h"

namespace plumb::cuda {

/// What every CUDA kernel runs on. It is cheap to copy, and what it points to belongs to the device.
struct Context {
  cudaStream_t stream = nullptr;
  cudnnHandle_t cudnn = nullptr;
  cublasLtHandle_t cublas = nullptr;
  int multiprocessors = 0;

  /// Enqueues one of our kernels on a one-dimensional grid.
  template <class Arguments>
  void launch(const Entry<Arguments>& entry, int64_t blocks, Arguments arguments) const {
    void* pointer = &arguments;
    check(runtime().cudaLaunchKernel(entry.function, dim3(static_cast<unsigned>(blocks)), dim3(entry.threads),
                                     &pointer, 0, stream));
  }

  /// The same for a kernel that strides over `items` by the size of its grid, which is kept to what fills the
  /// GPU.
  template <class Arguments>
  void launch_over(const Entry<Arguments>& entry, int64_t items, const Arguments& arguments) const {
    launch(entry, std::min(ceil_div(items, entry.threads), int64_t{multiprocessors} * 4096 / entry.threads),
           arguments);
  }

  /// The same over `count` values, `width` to an item.
  template <class Arguments>
  void launch_over(const Widths<Arguments>& kernel, int width, int64_t count,
                   const Arguments& arguments) const {
    launch_over(kernel.of(width), count / width, arguments);
  }
};

inline Buffer input_of(const Node& node, const Operands& operands, size_t index) {
  return {operands.inputs[index], node.inputs[index].dtype};
}

inline Buffer output_of(const Node& node, const Operands& operands, size_t index = 0) {
  return {operands.outputs[index], node.outputs[index].dtype};
}

inline Buffer output_if_read(const Node& node, const Operands& operands, size_t index) {
  return node.outputs[index].unread ? Buffer{} : output_of(node, operands, index);
}

inline Finish finish_of(const Node& node, const Operands& operands) {
  return {{const_cast<void*>(operands.addend), node.epilogue.addend.dtype},
          node.epilogue.relu,
          {const_cast<void*>(operands.gate), node.epilogue.gate.dtype}};
}

}  // namespace plumb::cuda
