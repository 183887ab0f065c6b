#include "plumb/core/ops/matmul.h"

#include <numeric>

#include "cuda/code/batched_matmul.h"
#include "cuda/epilogue_pass.h"
#include "cuda/gemm.h"
#include "cuda/kernels.h"
#include "plumb/core/error.h"

namespace plumb::cuda {
namespace {

constexpr size_t most_algorithms = 4;

/// What `problem` leaves out of the node is done by a kernel of ours.
Kernel kernel_of(const Gemm& gemm, const GemmProblem& problem, const Node& node, const Context& context) {
  const FixedEpilogue whole = *FixedEpilogue::of(node);
  FixedEpilogue epilogue = whole;
  if (problem.has_addend) epilogue.addend = FixedEpilogue::absent;
  const bool has_bias = node.own_inputs() > 2 && node.inputs[2].present();
  const EpiloguePass rest(node, has_bias && !problem.has_bias, epilogue);
  return {
      gemm.name() + (problem.has_bias ? "+bias" : "") + (problem.has_addend ? "+addend" : ""),
      gemm.workspace_bytes(),
      [=](const Operands& operands) {
        gemm.enqueue({operands.inputs[0], operands.inputs[1], operands.outputs[0], whole.addend_in(operands),
                      has_bias ? operands.inputs[2] : nullptr, operands.workspace});
        rest.enqueue(context, operands);
      },
      rest.moved_bytes()};
}

/// Without a bias or an addend.
GemmProblem problem_of(const Node& node, const ops::MatMul& op) {
  const Value& y = node.outputs[0];
  const ops::StoredMatrix a = op.stored(node.inputs[0], 0);
  const ops::StoredMatrix b = op.stored(node.inputs[1], 1);
  const auto alignment_of = [](const Value& factor) {
    return static_cast<int64_t>(std::gcd(factor.offset() * size_of(factor.dtype), Memory::alignment));
  };
  return {.m = y.shape[-2],
          .n = y.shape[-1],
          .k = node.inputs[0].shape[op.transpose_a ? -2 : -1],
          .batch = y.shape.rank() == 3 ? y.shape[0] : 1,
          .a_batch_stride = a.batch_stride,
          .b_batch_stride = b.batch_stride,
          .transpose_a = a.by_columns,
          .transpose_b = b.by_columns,
          .a_stride = a.stride,
          .b_stride = b.stride,
          .operand_type = y.dtype,
          .result_type = y.dtype,
          .tf32 = node.tf32,
          .a_alignment = alignment_of(node.inputs[0]),
          .b_alignment = alignment_of(node.inputs[1])};
}

Kernel tiled_products(const Node& node, const ops::MatMul& each, const Context& context) {
  const Shape& y = node.outputs[0].shape;
  const int64_t k = node.inputs[0].shape[each.transpose_a ? 1 : 2];
  const int64_t threads = y[0] * round_up(y[1], product_tile) * round_up(y[2], product_tile);
  const auto strides_of = [&](int factor) {
    const ops::StoredMatrix stored = each.stored(node.inputs[factor], factor);
    return stored.by_columns ? MatrixStrides{stored.batch_stride, 1, stored.stride}
                             : MatrixStrides{stored.batch_stride, stored.stride, 1};
  };
  return {"tiles", 0, [=, a = strides_of(0), b = strides_of(1)](const Operands& at) {
            context.launch_over(multiply_batches, threads,
                                {input_of(node, at, 0), input_of(node, at, 1), output_of(node, at), y[0],
                                 y[1], y[2], k, a, b});
          }};
}

std::vector<Kernel> batched_products(const Node& node, const ops::MatMul& each, const Context& context) {
  const GemmProblem problem = problem_of(node, each);
  std::vector<Kernel> kernels;
  for (const Gemm& gemm : Gemm::candidates(context, problem, most_algorithms - 1))
    kernels.push_back(kernel_of(gemm, problem, node, context));
  kernels.push_back(tiled_products(node, each, context));
  return kernels;
}

}  // namespace

std::vector<Kernel> matmul_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::BatchedMatMul>()) return batched_products(node, op->each, context);
  const auto* op = node.op.as<ops::MatMul>();
  if (op == nullptr) return {};
  const GemmProblem bare = problem_of(node, *op);
  GemmProblem whole = bare;
  whole.has_bias = node.inputs[2].present();
  whole.has_addend = FixedEpilogue::of(node)->addend != FixedEpilogue::absent;

  std::vector<Kernel> kernels;
  const auto fill_to = [&](size_t count, const GemmProblem& problem) {
    if (kernels.size() == count) return;
    for (const Gemm& gemm : Gemm::candidates(context, problem, count - kernels.size()))
      kernels.push_back(kernel_of(gemm, problem, node, context));
  };
  // One place is kept for the bare product, which has more algorithms to choose from.
  if (whole.has_bias || whole.has_addend) fill_to(most_algorithms - 1, whole);
  fill_to(most_algorithms, bare);
  if (kernels.empty()) throw Error("cuBLASLt has no algorithm for " + node.text());
  return kernels;
}

}  // namespace plumb::cuda
