#include "plumb/core/ops/matmul.h"

#include "cpu/library/blas.h"
#include "cpu/library/kernels.h"

namespace plumb::cpu::library {

std::optional<Kernel> matmul_kernel(const Node& node, const Context& context) {
  ThreadPool& pool = context.pool;
  const auto* batched = node.op.as<ops::BatchedMatMul>();
  const auto* op = batched ? &batched->each : node.op.as<ops::MatMul>();
  if (!op) return std::nullopt;
  const ops::StoredMatrix a = op->stored(node.inputs[0], 0);
  const ops::StoredMatrix b = op->stored(node.inputs[1], 1);
  const Gemm gemm = Gemm{.m = node.outputs[0].shape[-2],
                         .n = node.outputs[0].shape[-1],
                         .k = node.inputs[0].shape[op->transpose_a ? -2 : -1],
                         .transpose_a = a.by_columns,
                         .transpose_b = b.by_columns,
                         .a_stride = a.stride,
                         .b_stride = b.stride}
                        .checked();
  if (batched) {
    return Kernel{"sgemm", 0, [=, &pool, count = node.outputs[0].shape[0]](const Operands& at) {
                    pool.run(count, [&](int64_t index, int) {
                      gemm.run(at.in(0) + index * a.batch_stride, at.in(1) + index * b.batch_stride,
                               at.out() + index * gemm.m * gemm.n);
                    });
                  }};
  }
  return Kernel{"sgemm", 0,
                [=, &pool](const Operands& at) { gemm.run(pool, at.in(0), at.in(1), at.out(), at.in(2)); }};
}

}  // namespace plumb::cpu::library
