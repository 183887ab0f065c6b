#include "cpu/tuned/convolution.h"

#include <algorithm>

#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {
namespace {

enum class Direction : uint8_t { forward, grad_input, grad_weight };

/// Times are estimated in multiply-adds of the GEMM. Writing one transformed value costs about this many.
constexpr double transform_cost = 8;
/// And keeping it in memory instead of cache, this many more.
constexpr double memory_cost = 6;

double winograd_cost(const ConvGeometry& geometry, Direction direction, WinogradChoice choice, int threads) {
  const Size2 map = direction == Direction::grad_input ? geometry.input : geometry.output;
  const auto tiles =
      static_cast<double>(geometry.batch * ceil_div(map.h, choice.size) * ceil_div(map.w, choice.size));
  const auto filters = static_cast<double>(geometry.channels * geometry.filters);
  const double tile_values = tiles * static_cast<double>(geometry.channels + geometry.filters);
  // The weights' gradient keeps both sets of tiles, or else one sum of filters for each thread.
  const bool both = direction == Direction::grad_weight;
  const double kept =
      choice.kept == Kept::filters ? filters * (both ? 2 * threads : 1) : tile_values / (both ? 1 : 2);
  return static_cast<double>((choice.size + 2) * (choice.size + 2)) *
         (tiles * filters + transform_cost * (tile_values + filters) + memory_cost * kept);
}

double patch_cost(const ConvGeometry& geometry) {
  const auto taps = static_cast<double>(geometry.kernel.area() * geometry.channels);
  const auto pixels = static_cast<double>(geometry.batch * geometry.output.area());
  const auto filters = static_cast<double>(geometry.filters);
  return taps * (pixels * filters + transform_cost / 2 * pixels + transform_cost * filters);
}

std::vector<Kernel> ranked_kernels(const Node& node, const ConvGeometry& geometry, Direction direction,
                                   const Context& context) {
  std::vector<std::pair<double, Kernel>> costed;
  costed.emplace_back(patch_cost(geometry),
                      direction == Direction::forward      ? patch_forward(node, geometry, context)
                      : direction == Direction::grad_input ? patch_grad_input(node, geometry, context)
                                                           : patch_grad_weight(geometry, context));
  if (suits_winograd(geometry, context)) {
    for (const int64_t size : {4, 2}) {
      for (const Kept kept : {Kept::filters, Kept::tiles}) {
        const WinogradChoice choice{size, kept};
        costed.emplace_back(winograd_cost(geometry, direction, choice, context.threads()),
                            direction == Direction::grad_weight
                                ? winograd_grad_weight(geometry, choice, context)
                                : winograd_convolution(node, geometry, choice, context));
      }
    }
  }
  std::ranges::stable_sort(costed, {}, &std::pair<double, Kernel>::first);
  std::vector<Kernel> kernels;
  kernels.reserve(costed.size());
  for (auto& [cost, kernel] : costed) kernels.push_back(std::move(kernel));
  return kernels;
}

}  // namespace

std::vector<Kernel> convolution_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::Conv2d>())
    return ranked_kernels(node, op->geometry, Direction::forward, context);
  if (const auto* op = node.op.as<ops::Conv2dGradInput>())
    return ranked_kernels(node, op->geometry, Direction::grad_input, context);
  if (const auto* op = node.op.as<ops::Conv2dGradWeight>())
    return ranked_kernels(node, op->geometry, Direction::grad_weight, context);
  return {};
}

}  // namespace plumb::cpu::tuned
