#include "plumb/core/ops/matmul.h"

#include "cpu/tuned/gemm.h"
#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {
namespace {

/// The product of the node's matrices number `index`.
struct Matrices {
  Matrices(const Node& node, const ops::MatMul& each)
      : op(each),
        m(node.outputs[0].shape[-2]),
        n(node.outputs[0].shape[-1]),
        k(node.inputs[0].shape[op.transpose_a ? -2 : -1]) {}

  GemmCall call(const Operands& operands, int64_t index, const simd::Epilogue& epilogue = {}) const {
    const float* a = operands.in(0) + index * m * k;
    const float* b = operands.in(1) + index * k * n;
    return {.m = m,
            .n = n,
            .k = k,
            .a = op.transpose_a ? simd::Matrix{a, 1, m} : simd::Matrix{a, k, 1},
            .b = op.transpose_b ? simd::Matrix{b, 1, k} : simd::Matrix{b, n, 1},
            .c = operands.out() + index * m * n,
            .c_row = n,
            .epilogue = epilogue};
  }

  ops::MatMul op;
  int64_t m, n, k;
};

Kernel single(const Node& node, const Matrices& matrices, const Context& context) {
  Workspace workspace;
  const Gemm gemm(context, workspace);
  return {"gemm", workspace.bytes(), [=](const Operands& operands) {
            gemm(operands, matrices.call(operands, 0, epilogue_of(node, operands, operands.in(2))));
          }};
}

Kernel batched(int64_t count, const Matrices& matrices, const Context& context) {
  Workspace workspace;
  const Gemm gemm(context, workspace);
  return {"gemm", workspace.bytes(), [=](const Operands& operands) {
            // Threads take whole products, and share out those that are left over.
            const int64_t whole = count / context.threads() * context.threads();
            context.pool.run(whole, [&](int64_t index, int thread) {
              gemm.on_thread(operands, matrices.call(operands, index), thread);
            });
            for (int64_t index = whole; index < count; ++index)
              gemm(operands, matrices.call(operands, index));
          }};
}

}  // namespace

std::vector<Kernel> matmul_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::MatMul>()) return {single(node, {node, *op}, context)};
  if (const auto* op = node.op.as<ops::BatchedMatMul>())
    return {batched(node.outputs[0].shape[0], {node, op->each}, context)};
  return {};
}

}  // namespace plumb::cpu::tuned
