#include "plumb/core/ops/matmul.h"

#include "cpu/tuned/gemm_blocks.h"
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
  return workspace.kernel("gemm", [=](const Operands& operands) {
    gemm(operands, matrices.call(operands, 0, epilogue_of<T>(node, operands, operands.in(2))));
  });
}

/// Each thread multiplies its share of B's rows, and their products are added up. Going back through a linear
/// layer, those are the weights that the same thread reads going forward and updates, so none of them has to
/// pass from one core's cache to another's.
template <class T>
Kernel split_along_k(const Node& node, const Matrices<T>& matrices, const Context& context) {
  Workspace workspace;
  const Gemm<T> gemm(context, workspace);
  const int64_t parts = context.threads();
  const Scratch<float> sums = workspace.add(matrices.m * matrices.n, parts);
  const auto add_up = [=](const Operands& operands, const GemmCallOf<T>& call, int64_t row) {
    constexpr int64_t piece = 1024;
    alignas(64) float total[piece];
    for (int64_t column = 0; column < call.n; column += piece) {
      const int64_t first = row * call.n + column;
      const int64_t count = std::min(piece, call.n - column);
      for (int64_t part = 1; part < parts; ++part)
        context.simd.add(part == 1 ? sums.at(operands) + first : total, sums.at(operands, part) + first,
                         count, total);
      context.simd_for<T>().apply_epilogue(total, count, call.c + first,
                                           shifted(call.epilogue, first, column));
    }
  };
  return workspace.kernel("gemm in parts", [=](const Operands& operands) {
    const GemmCallOf<T> call = matrices.call(operands, 0, epilogue_of<T>(node, operands, operands.in(2)));
    context.pool.run(parts, [&](int64_t part, int thread) {
      const Range depth = part_of(call.k, parts, part, 2);
      const GemmCallOf<T, float> some{.m = call.m,
                                      .n = call.n,
                                      .k = depth.size(),
                                      .a = submatrix(call.a, 0, depth.begin),
                                      .b = submatrix(call.b, depth.begin, 0),
                                      .c = sums.at(operands, part),
                                      .c_row = call.n};
      gemm.on_thread(operands, some, thread);
    });
    context.pool.for_ranges(call.m, grain_for(call.n), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) add_up(operands, call, row);
    });
  });
}

/// The better first.
template <class T>
std::vector<Kernel> ranked_kernels(const Node& node, const Matrices<T>& matrices, const Context& context) {
  constexpr int64_t least_values = 64 << 10;
  const auto& [m, n, k, a, b] = matrices;
  const int64_t threads = context.threads();
  std::vector<Kernel> kernels{single(node, matrices, context)};
  if (threads == 1 || b.by_columns || m > few_rows || m * n == 0 || k < 2 * threads) return kernels;
  // The threads' products together must be much smaller than B.
  const bool is_better = 3 * threads * m <= k && k * n >= least_values;
  kernels.insert(is_better ? kernels.begin() : kernels.end(), split_along_k(node, matrices, context));
  return kernels;
}

template <class T>
Kernel batched(int64_t count, const Matrices<T>& matrices, const Context& context) {
  Workspace workspace;
  const Gemm<T> gemm(context, workspace);
  return workspace.kernel("gemm", [=](const Operands& operands) {
    // Threads take whole products, and share out those that are left over.
    const int64_t whole = count / context.threads() * context.threads();
    context.pool.run(whole, [&](int64_t index, int thread) {
      gemm.on_thread(operands, matrices.call(operands, index), thread);
    });
    for (int64_t index = whole; index < count; ++index) gemm(operands, matrices.call(operands, index));
  });
}

}  // namespace

std::vector<Kernel> matmul_kernels(const Node& node, const Context& context) {
  if (!node.op.is<ops::MatMul, ops::BatchedMatMul>()) return {};
  return with_activation_type(node, [&]<class T>() -> std::vector<Kernel> {
    if (const auto* op = node.op.as<ops::MatMul>()) return ranked_kernels<T>(node, {node, *op}, context);
    return {batched<T>(node.outputs[0].shape[0], {node, node.op.as<ops::BatchedMatMul>()->each}, context)};
  });
}

}  // namespace plumb::cpu::tuned
