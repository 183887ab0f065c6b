#pragma once

#include "cpu/tuned/context.h"
#include "plumb/core/ops/convolution.h"

namespace plumb::cpu::tuned {

enum class Direction : uint8_t { forward, grad_input, grad_weight };

/// Whether the input, as it lies, is the matrix of patches.
inline bool is_pointwise(const ConvGeometry& geometry) {
  return geometry.kernel == 1 && geometry.stride == 1 && geometry.padding == 0;
}

/// How far apart gathered patches of this many values lie.
inline int64_t patch_row(int64_t depth, const Context& context) {
  return depth < 64 ? depth + context.simd.lanes : odd_lines(depth + context.simd.lanes);
}

/// Any convolution, as GEMMs on blocks of patches that stay in cache.
Kernel patch_convolution(const Node& node, const ConvGeometry& geometry, Direction direction,
                         const Context& context);

/// Whether that method should take the max pooling that follows too, an image at a time.
bool suits_pooling(const ConvGeometry& geometry);

/// For one group.
Kernel whole_gemm_convolution(const Node& node, const ConvGeometry& geometry, Direction direction,
                              const Context& context);
/// For groups of one channel and one filter.
Kernel depthwise_convolution(const Node& node, const ConvGeometry& geometry, Direction direction,
                             const Context& context);

/// Whether that form of Winograd's method can compute this convolution and its gradients.
bool suits_winograd(const ConvGeometry& geometry, const simd::Winograd& form, const Context& context);

/// Of its two transformed operands, a Winograd kernel keeps one whole in memory, for all threads. The other
/// is made in blocks that stay in cache. The smaller should be the one that is kept.
enum class Kept : uint8_t { filters, tiles };

/// With the filters kept, the most tiles that a thread transforms at a time.
constexpr int64_t most_block_tiles = 96;

struct WinogradChoice {
  const simd::Winograd& form;
  Kept kept;
  /// For the input's gradient, with the filters kept: tiles the output, which may be the smaller map, and
  /// adds up the overlapping results.
  bool overlapping = false;
};

/// For Conv2d and Conv2dGradInput.
Kernel winograd_convolution(const Node& node, const ConvGeometry& geometry, WinogradChoice choice,
                            const Context& context);
Kernel winograd_grad_weight(const Node& node, const ConvGeometry& geometry, WinogradChoice choice,
                            const Context& context);

/// The tiles that cover a map.
inline Size2 tiles_over(Size2 map, const simd::Winograd& form) {
  return {ceil_div(map.h, form.size), ceil_div(map.w, form.size)};
}
inline int64_t positions_of(const simd::Winograd& form) { return Size2(form.size + form.taps - 1).area(); }

}  // namespace plumb::cpu::tuned
