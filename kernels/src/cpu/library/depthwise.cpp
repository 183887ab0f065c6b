#include "cpu/library/column_sums.h"
#include "cpu/library/kernels.h"
#include "plumb/core/ops/convolution.h"

// As a product for each group, a depthwise convolution would be one matrix of a single column a channel.

namespace plumb::cpu::library {
namespace {

struct Depthwise : ConvGeometry {
  int64_t taps() const { return kernel.area(); }

  /// Calls body(tap, offset in x) for the taps of an output pixel that miss the padding.
  template <class Body>
  void for_taps(int64_t pixel, const Body& body) const {
    const int64_t image = pixel / output.area();
    const int64_t top = pixel / output.w % output.h * stride.h - padding.h;
    const int64_t left = pixel % output.w * stride.w - padding.w;
    for (int64_t r = 0; r < kernel.h; ++r) {
      for (int64_t s = 0; s < kernel.w; ++s) {
        const int64_t h = top + r * dilation.h, w = left + s * dilation.w;
        if (h >= 0 && h < input.h && w >= 0 && w < input.w)
          body(r * kernel.w + s, ((image * input.h + h) * input.w + w) * channels);
      }
    }
  }

  /// Gives the weights with a row of channels for each tap.
  Rows by_tap(const float* weight, float* scratch) const {
    Eigen::Map<Eigen::MatrixXf>(scratch, channels, taps()) =
        Eigen::Map<const Eigen::MatrixXf>(weight, taps(), channels).transpose();
    return {scratch, channels};
  }
};

Kernel depthwise_forward(const Depthwise& g, const Context& context) {
  Workspace workspace;
  const auto scratch = workspace.add(g.taps() * g.channels);
  return workspace.kernel("eigen", [=](const Operands& at) {
    const Rows weights = g.by_tap(at.in(1), scratch.at(at)), y{at.out(), g.channels};
    const auto pixels = [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        if (at.in(2)) {
          y[pixel] = Floats(at.in(2), g.channels);
        } else {
          y[pixel].setZero();
        }
        g.for_taps(pixel, [&](int64_t tap, int64_t x) {
          context.eigen.add_product(y.at(pixel), at.in(0) + x, weights.at(tap), g.channels);
        });
      }
    };
    context.pool.for_ranges(g.batch * g.output.area(), grain_for(g.taps() * g.channels), pixels);
  });
}

/// Windows overlap, so a task takes a whole image.
Kernel depthwise_input_gradient(const Depthwise& g, const Context& context) {
  Workspace workspace;
  const auto scratch = workspace.add(g.taps() * g.channels);
  return workspace.kernel("eigen", [=](const Operands& at) {
    const Rows weights = g.by_tap(at.in(1), scratch.at(at)), dy{at.in(0), g.channels};
    context.pool.run(g.batch, [&](int64_t image, int) {
      Rows{at.out(), g.input.area() * g.channels}[image].setZero();
      for (int64_t pixel = image * g.output.area(); pixel < (image + 1) * g.output.area(); ++pixel) {
        g.for_taps(pixel, [&](int64_t tap, int64_t x) {
          context.eigen.add_product(at.out() + x, dy.at(pixel), weights.at(tap), g.channels);
        });
      }
    });
  });
}

Kernel depthwise_weight_gradient(const Depthwise& g, const Context& context) {
  Workspace workspace;
  const ColumnSums sums(g.batch * g.output.area(), g.taps() * g.channels, context.pool.size(), workspace);
  return workspace.kernel("eigen", [=](const Operands& at) {
    const Rows dy{at.in(0), g.channels};
    const Values<double> total = sums(context.pool, at, [&](float* by_tap, int64_t pixel) {
      g.for_taps(pixel, [&](int64_t tap, int64_t x) {
        context.eigen.add_product(by_tap + tap * g.channels, dy.at(pixel), at.in(1) + x, g.channels);
      });
    });
    Eigen::Map<Eigen::MatrixXf>(at.out(), g.taps(), g.channels) =
        Eigen::Map<const Eigen::MatrixXd>(total.data(), g.channels, g.taps()).transpose().cast<float>();
  });
}

/// Longer sums than this drift in float32, where BLAS adds in blocks.
constexpr int64_t most_depthwise_taps = 1024;

template <class Op>
std::optional<Depthwise> as_depthwise(const Node& node) {
  const auto* op = node.op.as<Op>();
  if (!op) return std::nullopt;
  const ConvGeometry& g = op->geometry;
  const bool fits = g.groups > 1 && g.groups == g.channels && g.groups == g.filters;
  return fits && g.kernel.area() <= most_depthwise_taps ? std::optional(Depthwise{g}) : std::nullopt;
}

}  // namespace

std::optional<Kernel> depthwise_kernel(const Node& node, const Context& context) {
  if (const auto g = as_depthwise<ops::Conv2d>(node)) return depthwise_forward(*g, context);
  if (const auto g = as_depthwise<ops::Conv2dGradInput>(node)) return depthwise_input_gradient(*g, context);
  if (const auto g = as_depthwise<ops::Conv2dGradWeight>(node)) return depthwise_weight_gradient(*g, context);
  return std::nullopt;
}

}  // namespace plumb::cpu::library
