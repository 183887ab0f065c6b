#include "cpu/tuned/convolution.h"

#include <algorithm>
#include <cmath>

#include "cpu/emulation.h"
#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {
namespace {

/// Times are estimated in multiply-adds of the GEMM. Writing one transformed value costs about this many.
constexpr double transform_cost = 8;
/// And keeping it in memory instead of cache, this many more.
constexpr double memory_cost = 6;

double winograd_cost(const ConvGeometry& geometry, Direction direction, WinogradChoice choice, int threads) {
  const Size2 map =
      direction == Direction::grad_input && !choice.overlapping ? geometry.input : geometry.output;
  const auto tiles = static_cast<double>(geometry.batch * tiles_over(map, choice.form).area());
  const auto filters = static_cast<double>(geometry.channels * geometry.filters);
  const double tile_values = tiles * static_cast<double>(geometry.channels + geometry.filters);
  // The weights' gradient keeps both sets of tiles, or else one sum of filters for each thread.
  const bool both = direction == Direction::grad_weight;
  // Overlapping tiles are read and written again, and so is the map.
  const double overlaps = choice.overlapping ? tiles * static_cast<double>(geometry.channels) : 0;
  const double kept =
      choice.kept == Kept::filters ? filters * (both ? 2 * threads : 1) : tile_values / (both ? 1 : 2);
  return static_cast<double>(positions_of(choice.form)) *
         (tiles * filters + transform_cost * (tile_values + overlaps + filters) + memory_cost * kept);
}

double patch_cost(const ConvGeometry& geometry, const Context& context) {
  const int64_t depth = geometry.kernel.area() * geometry.channels;
  // An instruction takes two factors of bfloat16 in the place of one of float32.
  const double product_cost = context.for_matrix(depth, geometry.filters).pairs != nullptr ? 0.5 : 1;
  const auto taps = static_cast<double>(depth);
  const auto pixels = static_cast<double>(geometry.batch * geometry.output.area());
  const auto filters = static_cast<double>(geometry.filters);
  return taps * (product_cost * pixels * filters + transform_cost / 2 * pixels + transform_cost * filters);
}

/// It gathers and multiplies the same patches, and does not pack all the weights first. That saving has no
/// estimate, so it counts for just enough to come ahead of the patch kernels.
double whole_gemm_cost(const ConvGeometry& geometry, const Context& context) {
  return std::nextafter(patch_cost(geometry, context), 0.0);
}

/// It gathers all the patches at once, which may take twice the memory of the weights and no more.
bool suits_whole_gemm(const ConvGeometry& geometry) {
  return geometry.groups == 1 && geometry.batch * geometry.output.area() <= 2 * geometry.filters;
}

bool is_depthwise(const ConvGeometry& geometry) {
  return geometry.groups == geometry.channels && geometry.groups == geometry.filters && geometry.groups > 1;
}

/// Overlapping saves tiles where the output is the smaller map. A thread then takes whole images, whose tiles
/// must fit its cache.
bool repays_overlapping(const ConvGeometry& geometry, const simd::Winograd& form, const Context& context) {
  const int64_t tiles = tiles_over(geometry.output, form).area();
  return tiles < tiles_over(geometry.input, form).area() && tiles <= most_block_tiles &&
         geometry.batch >= context.threads();
}

/// Whether one GEMM can take bfloat16 operands as they lie. Threads share out its result, so a small weight's
/// gradient is left to the kernels that share out the pixels.
bool suits_bfloats(const ConvGeometry& geometry, Direction direction) {
  return is_pointwise(geometry) && geometry.groups == 1 &&
         (direction != Direction::grad_weight || geometry.channels * geometry.filters >= 128 * 128);
}

/// Every kernel that can run the node, the cheapest first.
std::vector<Kernel> ranked_kernels(const Node& node, const ConvGeometry& geometry, Direction direction,
                                   const Context& context) {
  // In bfloat16 each method takes what it can as it is stored, and the rest is widened around it.
  const NarrowOperands none, all{{0, 1}, {0}};
  const NarrowOperands maps =
      direction == Direction::grad_weight ? NarrowOperands{{0, 1}, {}} : NarrowOperands{{0}, {0}};
  std::vector<std::pair<double, Kernel>> costed;
  const auto add = [&](double cost, const NarrowOperands& narrow, const auto& make) {
    const Node taken = in_float32(node, narrow.if_alike(node));
    costed.emplace_back(cost, emulated(node, taken, make(taken), context.pool, context.simd.conversions));
  };
  const auto of_any_direction = [&](const auto& method) {
    return [&](const Node& taken) { return method(taken, geometry, direction, context); };
  };
  if (is_depthwise(geometry)) add(0, maps, of_any_direction(depthwise_convolution));
  if (context.pairs != nullptr && suits_bfloats(geometry, direction)) {
    add(0, all, of_any_direction(whole_gemm_convolution));
  } else if (suits_whole_gemm(geometry)) {
    add(whole_gemm_cost(geometry, context), none, of_any_direction(whole_gemm_convolution));
  }
  add(patch_cost(geometry, context), maps, of_any_direction(patch_convolution));

  const auto add_winograd = [&](WinogradChoice choice) {
    add(winograd_cost(geometry, direction, choice, context.threads()), maps, [&](const Node& taken) {
      return (direction == Direction::grad_weight ? winograd_grad_weight : winograd_convolution)(
          taken, geometry, choice, context);
    });
  };
  for (const simd::Winograd& form : context.simd.winograds) {
    if (!suits_winograd(geometry, form, context)) continue;
    add_winograd({form, Kept::filters});
    add_winograd({form, Kept::tiles});
    if (direction == Direction::grad_input && repays_overlapping(geometry, form, context))
      add_winograd({.form = form, .kept = Kept::filters, .overlapping = true});
  }
  std::ranges::stable_sort(costed, {}, &std::pair<double, Kernel>::first);
  std::vector<Kernel> kernels;
  kernels.reserve(costed.size());
  for (auto& [cost, kernel] : costed) kernels.push_back(std::move(kernel));
  return kernels;
}

}  // namespace

bool suits_pooling(const ConvGeometry& geometry) {
  // Half of a small second cache.
  constexpr int64_t most_map_values = 64 << 10;
  // With so few channels, as in a first layer, the map's trip through memory costs more than its products.
  return geometry.groups == 1 && geometry.channels < 4 &&
         geometry.output.area() * geometry.filters <= most_map_values;
}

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
