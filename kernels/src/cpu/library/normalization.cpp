#include "plumb/core/ops/normalization.h"

#include "cpu/library/column_sums.h"
#include "cpu/library/kernels.h"
#include "cpu/optional_row.h"

namespace plumb::cpu::library {
namespace {

/// A norm's input as the matrix that it is in memory.
struct Matrix {
  Matrix(const Shape& x, int column_axis) : width(x[column_axis]), rows(x.count() / width) {}

  template <class Body>
  void for_rows(ThreadPool& pool, const Body& body) const {
    pool.for_ranges(rows, grain_for(width), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) body(row);
    });
  }

  int64_t width, rows;
};

Kernel batch_norm(const ops::BatchNorm& op, const Matrix& matrix, const Context& context) {
  ThreadPool& pool = context.pool;
  const EigenRoutines& eigen = context.eigen;
  const int64_t width = matrix.width;
  const auto count = static_cast<double>(matrix.rows);
  Workspace workspace;
  const ColumnSums sums(matrix.rows, width, pool.size(), workspace);
  const auto scales = workspace.add(width);
  return workspace.kernel("eigen", [=, &pool, &eigen](const Operands& at) {
    const Rows x{at.in(0), width}, y{at.out(0), width};
    const Floats weight(at.in(1), width);
    Floats running_mean(at.in(3), width), running_var(at.in(4), width);
    Floats mean(at.out(1), width), inverse_std(at.out(2), width), scale(scales.at(at), width);
    if (op.training) {
      // Two passes: the mean square less the squared mean would cancel.
      const auto add_value = [&](float* total, int64_t row) { eigen.add(total, x.at(row), width); };
      mean = (sums(pool, at, add_value) / count).cast<float>();
      const auto squares = sums(pool, at, [&](float* total, int64_t row) {
        eigen.add_square(total, x.at(row), mean.data(), width);
      });
      inverse_std = (squares / count + op.eps).rsqrt().cast<float>();
      running_mean =
          static_cast<float>(1 - op.momentum) * running_mean + static_cast<float>(op.momentum) * mean;
      running_var = static_cast<float>(1 - op.momentum) * running_var +
                    (op.momentum / (count - 1) * squares).cast<float>();
    } else {
      mean = running_mean;
      inverse_std = (running_var.cast<double>() + op.eps).rsqrt().cast<float>();
    }
    scale = weight * inverse_std;
    matrix.for_rows(pool, [&](int64_t row) {
      eigen.normalize(y.at(row), x.at(row), mean.data(), scale.data(), at.in(2), width);
    });
  });
}

Kernel batch_norm_gradient(bool training, const Matrix& matrix, const Context& context) {
  ThreadPool& pool = context.pool;
  const EigenRoutines& eigen = context.eigen;
  const int64_t width = matrix.width;
  const auto count = static_cast<float>(matrix.rows);
  Workspace workspace;
  const ColumnSums sums(matrix.rows, width, pool.size(), workspace);
  const auto factors = workspace.add(width, 3);
  return workspace.kernel("eigen", [=, &pool, &eigen](const Operands& at) {
    const Rows dy{at.in(0), width}, x{at.in(1), width}, dx{at.out(0), width};
    const Floats weight(at.in(2), width), inverse_std(at.in(4), width);
    float* const mean = at.in(3);
    Floats dweight(at.out(1), width), dbias(at.out(2), width);
    const auto add_dy = [&](float* total, int64_t row) { eigen.add(total, dy.at(row), width); };
    const auto add_moment = [&](float* total, int64_t row) {
      eigen.add_moment(total, dy.at(row), x.at(row), mean, width);
    };
    dbias = sums(pool, at, add_dy).cast<float>();
    dweight = sums(pool, at, add_moment).cast<float>() * inverse_std;

    Floats scale(factors.at(at, 0), width), mean_dy(factors.at(at, 1), width),
        slope(factors.at(at, 2), width);
    scale = weight * inverse_std;
    mean_dy = dbias / count;
    slope = dweight * inverse_std / count;
    if (at.inputs.size() > ops::BatchNormGrad::mean_dweight) {
      mean_dy = Floats(at.in(ops::BatchNormGrad::mean_dbias), width);
      slope = Floats(at.in(ops::BatchNormGrad::mean_dweight), width) * inverse_std;
    }
    matrix.for_rows(pool, [&](int64_t row) {
      if (training) {
        eigen.normalize_back(dx.at(row), dy.at(row), x.at(row), mean_dy.data(), mean, slope.data(),
                             scale.data(), width);
      } else {
        dx[row] = dy[row] * scale;
      }
    });
  });
}

Kernel layer_norm(const Node& node, double eps, const Matrix& matrix, const Context& context) {
  ThreadPool& pool = context.pool;
  const EigenRoutines& eigen = context.eigen;
  const int64_t width = matrix.width;
  const bool centered = node.op.is<ops::LayerNorm>();
  Workspace workspace;
  const OptionalRow weights(node, 1, width, 1, workspace);
  const OptionalRow biases(node, 2, width, 0, workspace);
  return workspace.kernel("eigen", [=, &pool, &eigen](const Operands& at) {
    const Rows x{at.in(0), width}, y{at.out(0), width};
    float* const weight = weights(at);
    float* const bias = biases(at);
    matrix.for_rows(pool, [&](int64_t row) {
      const Moments moments = eigen.layer_norm(y.at(row), x.at(row), weight, bias, width, centered, eps);
      at.out(1)[row] = moments.mean;
      at.out(2)[row] = moments.inverse_std;
    });
  });
}

Kernel layer_norm_gradient(const Node& node, const Matrix& matrix, const Context& context) {
  ThreadPool& pool = context.pool;
  const EigenRoutines& eigen = context.eigen;
  const int64_t width = matrix.width;
  const bool centered = node.op.is<ops::LayerNormGrad>();
  Workspace workspace;
  const OptionalRow weights(node, 2, width, 1, workspace);
  const ColumnSums sums(matrix.rows, width, pool.size(), workspace);
  return workspace.kernel("eigen", [=, &pool, &eigen](const Operands& at) {
    const Rows dy{at.in(0), width}, x{at.in(1), width}, dx{at.out(0), width};
    float* const weight = weights(at);
    const auto moments = [&](int64_t row) { return Moments{at.in(3)[row], at.in(4)[row]}; };
    const auto add_dy = [&](float* total, int64_t row) { eigen.add(total, dy.at(row), width); };
    const auto add_normalized = [&](float* total, int64_t row) {
      eigen.add_normalized(total, dy.at(row), x.at(row), moments(row), width);
    };
    Floats(at.out(1), width) = sums(pool, at, add_normalized).cast<float>();
    Floats(at.out(2), width) = sums(pool, at, add_dy).cast<float>();
    matrix.for_rows(pool, [&](int64_t row) {
      eigen.layer_norm_back(dx.at(row), dy.at(row), x.at(row), weight, moments(row), width, centered);
    });
  });
}

}  // namespace

std::optional<Kernel> normalization_kernel(const Node& node, const Context& context) {
  const auto matrix = [&](int column_axis) { return Matrix(node.inputs[0].shape, column_axis); };
  if (const auto* op = node.op.as<ops::BatchNorm>()) return batch_norm(*op, matrix(1), context);
  if (const auto* op = node.op.as<ops::BatchNormGrad>())
    return batch_norm_gradient(op->training, matrix(1), context);
  if (const auto* op = node.op.as<ops::LayerNorm>()) return layer_norm(node, op->eps, matrix(-1), context);
  if (const auto* op = node.op.as<ops::RmsNorm>()) return layer_norm(node, op->eps, matrix(-1), context);
  if (node.op.is<ops::LayerNormGrad, ops::RmsNormGrad>())
    return layer_norm_gradient(node, matrix(-1), context);
  return std::nullopt;
}

}  // namespace plumb::cpu::library
