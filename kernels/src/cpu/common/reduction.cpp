#include <numeric>

#include "cpu/common/common.h"
#include "cpu/common/kernels.h"
#include "cpu/common/strided.h"
#include "cpu/common/total_of_parts.h"
#include "fused_ops.h"
#include "plumb/core/half.h"
#include "plumb/core/ops/loss.h"
#include "plumb/core/ops/pooling.h"
#include "workspace.h"

// Sums are kept in float64 and split by their shape alone, so they do not depend on the threads.

namespace plumb::cpu::common {
namespace {

constexpr int64_t max_tasks = 64;

/// The sum of term(i) over [0, count), in several chains since one would wait for each addition.
template <class Term>
double sum_of(int64_t count, const Term& term) {
  constexpr int64_t chains = 8;
  std::array<double, chains> sums{};
  int64_t i = 0;
  for (; i + chains <= count; i += chains) {
    for (int64_t chain = 0; chain < chains; ++chain) sums[chain] += term(i + chain);
  }
  for (; i < count; ++i) sums[0] += term(i);
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

/// The terms of a sum of products, as a pointer is those of a plain one.
template <class T>
struct Products {
  float operator[](int64_t i) const { return a[i] * b[i]; }
  Products operator+(int64_t offset) const { return {a + offset, b + offset}; }

  const T *a, *b;
};

/// Adds `rows` rows, `stride` apart, to `sums`. Taking four at a time saves most conversions to float64.
template <class Terms>
void add_rows(double* sums, int64_t width, Terms x, int64_t stride, int64_t rows) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    const Terms first = x + row * stride;
    for (int64_t i = 0; i < width; ++i) {
      sums[i] += (first[i] + first[stride + i]) + (first[2 * stride + i] + first[3 * stride + i]);
    }
  }
  for (; row < rows; ++row) {
    for (int64_t i = 0; i < width; ++i) sums[i] += x[row * stride + i];
  }
}

/// The sizes of the axes of x that are summed over, or of those that are kept, with 1 on the rest.
Shape axes_of(const Value& x, const Value& y, bool summed) {
  Shape shape = x.shape;
  const Shape::Index strides = y.strides_within(x.shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((strides[axis] == 0) != summed) shape = shape.with(axis, 1);
  }
  return shape;
}

/// A task takes one block of the results and one part of their terms; a second pass adds the parts.
template <class T>
class Summation {
 public:
  Summation(const Value& x, const Value& y, Workspace& workspace)
      : results_(axes_of(x, y, false), {x.strides(), y.strides_within(x.shape)}),
        terms_(axes_of(x, y, true), {x.strides()}),
        side_by_side_(results_.steps()[0] == 1),
        block_(side_by_side_ ? max_block : std::min(max_block, grain_for(terms_.count()))),
        blocks_(ceil_div(y.shape.count(), block_)),
        part_(std::max(ceil_div(terms_.count(), ceil_div(max_tasks, blocks_)),
                       grain_for(std::min(block_, y.shape.count())))),
        parts_(ceil_div(terms_.count(), part_)),
        partial_(workspace.add<double>(y.shape.count(), parts_)) {}

  void operator()(ThreadPool& pool, const Operands& at) const {
    pool.run(blocks_ * parts_, [&](int64_t task, int) { sum_part(at, task % blocks_, task / blocks_); });
    store_total_of_parts(pool, at, partial_, parts_, results_.count());
  }

 private:
  static constexpr int64_t max_block = 256;

  void sum_part(const Operands& at, int64_t block, int64_t part) const {
    const int64_t block_end = std::min(results_.count(), (block + 1) * block_);
    const int64_t part_end = std::min(terms_.count(), (part + 1) * part_);
    results_.for_runs(block * block_, block_end, [&](const auto& result, int64_t width) {
      std::array<double, max_block> sums;
      std::fill_n(sums.begin(), width, 0);
      terms_.for_runs(part * part_, part_end, [&](const auto& term, int64_t length) {
        const int64_t first = result[0] + term[0];
        const bool is_of_products = at.inputs.size() == 2;
        if (!is_of_products) return add_terms(sums.data(), width, at.in<T>(0) + first, length);
        add_terms(sums.data(), width, Products<T>{at.in<T>(0), at.in<T>(1)} + first, length);
      });
      double* partial = partial_.at(at, part) + result[1];
      for (int64_t i = 0; i < width; ++i) partial[i * results_.steps()[1]] = sums[i];
    });
  }

  template <class Terms>
  void add_terms(double* sums, int64_t width, Terms x, int64_t length) const {
    if (side_by_side_) {
      add_rows(sums, width, x, terms_.steps()[0], length);
      return;
    }
    for (int64_t i = 0; i < width; ++i) {
      const Terms run = x + i * results_.steps()[0];
      sums[i] += sum_of(length, [run](int64_t term) { return run[term]; });
    }
  }

  /// Offsets in x and in y.
  Strided<2> results_;
  /// Offsets in x, from a result's first term.
  Strided<1> terms_;
  /// Whether neighbours in x belong to different results. Otherwise they are terms of the same one.
  bool side_by_side_;
  int64_t block_, blocks_, part_, parts_;
  Scratch<double> partial_;
};

template <class T>
Kernel sum_to(const Node& node, ThreadPool& pool) {
  Workspace workspace;
  const Summation<T> summation(node.inputs[0], node.outputs[0], workspace);
  return workspace.kernel("sum", [=, &pool](const Operands& at) { summation(pool, at); });
}

Kernel mean_squared_error(const Node& node, ThreadPool& pool) {
  const int64_t count = node.inputs[0].shape.count();
  const int64_t part = std::max(ceil_div(count, max_tasks), grain_for(1));
  const auto slope = static_cast<float>(2 / static_cast<double>(count));
  return {"mse", 0, [=, &pool](const Operands& at) {
            std::array<double, max_tasks> sums{};
            pool.run(ceil_div(count, part), [&](int64_t task, int) {
              const int64_t length = std::min(part, count - task * part);
              const float* prediction = at.in(0) + task * part;
              const float* target = at.in(1) + task * part;
              float* gradient = at.out(1) + task * part;
              for (int64_t i = 0; i < length; ++i) gradient[i] = slope * (prediction[i] - target[i]);
              sums[task] = sum_of(length, [=](int64_t i) {
                const double error = prediction[i] - target[i];
                return error * error;
              });
            });
            *at.out() = static_cast<float>(std::accumulate(sums.begin(), sums.end(), 0.0) /
                                           static_cast<double>(count));
          }};
}

/// A task takes blocks of one window's channels.
template <class T>
Kernel wide_average(const PoolGeometry& g, ThreadPool& pool) {
  static constexpr int64_t block = 256;
  const int64_t blocks = ceil_div(g.channels, block);
  const auto average = [=](const Operands& at, int64_t pixel, int64_t channel) {
    const int64_t image = pixel / g.output.area();
    const int64_t top = pixel / g.output.w % g.output.h * g.stride.h - g.padding.h;
    const int64_t left = pixel % g.output.w * g.stride.w - g.padding.w;
    const int64_t first = std::max<int64_t>(left, 0);
    const int64_t width = std::min(block, g.channels - channel);
    std::array<double, block> sums{};
    for (int64_t h = std::max<int64_t>(top, 0); h < std::min(top + g.kernel.h, g.input.h); ++h) {
      add_rows(sums.data(), width,
               at.in<T>(0) + ((image * g.input.h + h) * g.input.w + first) * g.channels + channel, g.channels,
               std::min(left + g.kernel.w, g.input.w) - first);
    }
    for (int64_t i = 0; i < width; ++i)
      at.out()[pixel * g.channels + channel + i] =
          static_cast<float>(sums[i] / static_cast<double>(g.kernel.area()));
  };
  return {"wide average", 0, [=, &pool](const Operands& at) {
            pool.for_ranges(g.batch * g.output.area() * blocks,
                            grain_for(g.kernel.area() * std::min(block, g.channels)),
                            [&](int64_t begin, int64_t end) {
                              for (int64_t i = begin; i < end; ++i)
                                average(at, i / blocks, i % blocks * block);
                            });
          }};
}

}  // namespace

std::optional<Kernel> reduction_kernel(const Node& node, ThreadPool& pool) {
  const bool is_narrow = node.uses(DType::bfloat16);
  if (node.op.is<ops::SumTo, ops::SumOfProducts>())
    return (is_narrow ? sum_to<BFloat16> : sum_to<float>)(node, pool);
  if (node.op.as<ops::MeanSquaredError>()) return mean_squared_error(node, pool);
  if (is_wide_average(node.op))
    return (is_narrow ? wide_average<BFloat16> : wide_average<float>)(node.op.as<ops::AvgPool>()->geometry,
                                                                      pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::common
