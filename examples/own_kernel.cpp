// Adds a GEMM of your own to the kernel benchmarks, which verify it and race it. It takes their options:
//
//     build/bin/own_kernel --shape m=256,n=64,k=128

#include <algorithm>

#include "plumb/core/ops/matmul.h"
#include "plumb/microkernels/race.h"

namespace {

std::vector<plumb::Kernel> my_kernels(const plumb::Node& node, int /*threads*/) {
  // Offer nothing for what the kernel does not compute.
  const auto* op = node.op.as<plumb::ops::MatMul>();
  if (op == nullptr || op->transpose_a || op->transpose_b || node.inputs[0].view || node.inputs[1].view)
    return {};
  if (node.inputs[2].present() || !node.epilogue.empty() || node.outputs[0].dtype != plumb::DType::float32)
    return {};

  // Work out all that depends on the shapes here, where it is not timed.
  const int64_t rows = node.outputs[0].shape[0];
  const int64_t columns = node.outputs[0].shape[1];
  const int64_t inner = node.inputs[0].shape[1];
  const auto multiply = [=](const plumb::Operands& at) {
    for (int64_t row = 0; row < rows; ++row) {
      float* y = at.out() + row * columns;
      std::fill_n(y, columns, 0.0F);
      for (int64_t k = 0; k < inner; ++k) {
        const float a = at.in(0)[row * inner + k];
        const float* b = at.in(1) + k * columns;
        for (int64_t column = 0; column < columns; ++column) y[column] += a * b[column];
      }
    }
  };
  return {{.name = "row_by_row", .workspace_bytes = 0, .enqueue = multiply}};
}

}  // namespace

int main(int argc, char** argv) { return plumb::race_kernels(argc, argv, {{"mine", my_kernels}}); }
