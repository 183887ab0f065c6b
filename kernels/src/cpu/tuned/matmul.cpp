#include "plumb/core/ops/matmul.h"

#include "cpu/tuned/gemm.h"
#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {
namespace {

/// The product of the node's matrices number `index`.
template <class T>
struct Matrices {
  Matrices(const Node& node, const ops::MatMul& op)
      : m(node.outputs[0].shape[-2]),
        n(node.outputs[0].shape[-1]),
        k(node.inputs[0].shape[op.transpose_a ? -2 : -1]),
        a(op.stored(node.inputs[0], 0)),
        b(op.stored(node.inputs[1], 1)) {}

  static simd::MatrixOf<T> matrix(const ops::StoredMatrix& stored, const T* stack, int64_t index) {
    const T* first = stack + index * stored.batch_stride;
    return {first, stored.by_columns ? 1 : stored.stride, stored.by_columns ? stored.stride : 1};
  }

  GemmCallOf<T> call(const Operands& operands, int64_t index,
                     const simd::EpilogueOf<T>& epilogue = {}) const {
    return {.m = m,
            .n = n,
            .k = k,
            .a = matrix(a, operands.in<T>(0), index),
            .b = matrix(b, operands.in<T>(1), index),
            .c = operands.out<T>() + index * m * n,
            .c_row = n,
            .epilogue = epilogue};
  }

  int64_t m, n, k;
  ops::StoredMatrix a, b;
};

template <class T>
Kernel single(const Node& node, const Matrices<T>& matrices, const Context& context) {
  Workspace workspace;
  const Gemm<T> gemm(context, workspace);
  return {"gemm", workspace.bytes(), [=](const Operands& operands) {
            gemm(operands, matrices.call(operands, 0, epilogue_of<T>(node, operands, operands.in(2))));
          }};
}

template <class T>
Kernel batched(int64_t count, const Matrices<T>& matrices, const Context& context) {
  Workspace workspace;
  const Gemm<T> gemm(context, workspace);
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
  if (!node.op.is<ops::MatMul, ops::BatchedMatMul>()) return {};
  return {with_activation_type(node, [&]<class T> {
    if (const auto* op = node.op.as<ops::MatMul>()) return single<T>(node, {node, *op}, context);
    return batched<T>(node.outputs[0].shape[0], {node, node.op.as<ops::BatchedMatMul>()->each}, context);
  })};
}

}  // namespace plumb::cpu::tuned
