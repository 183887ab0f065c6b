#pragma once

#include "cpu/tuned/context.h"
#include "plumb/core/ops/convolution.h"

namespace plumb::cpu::tuned {

// Any convolution, as GEMMs on blocks of patches that stay in cache.
Kernel patch_forward(const Node& node, const ConvGeometry& geometry, const Context& context);
Kernel patch_grad_input(const Node& node, const ConvGeometry& geometry, const Context& context);
Kernel patch_grad_weight(const ConvGeometry& geometry, const Context& context);

/// Whether Winograd's kernels can compute this convolution and its gradients.
bool suits_winograd(const ConvGeometry& geometry, const Context& context);

/// Of its two transformed operands, a Winograd kernel keeps one whole in memory, for all threads. The other
/// is made in blocks that stay in cache. The smaller should be the one that is kept.
enum class Kept : uint8_t { filters, tiles };

struct WinogradChoice {
  /// The side of an output tile: 2 or 4.
  int64_t size;
  Kept kept;
};

/// For Conv2d and Conv2dGradInput.
Kernel winograd_convolution(const Node& node, const ConvGeometry& geometry, WinogradChoice choice,
                            const Context& context);
Kernel winograd_grad_weight(const ConvGeometry& geometry, WinogradChoice choice, const Context& context);

}  // namespace plumb::cpu::tuned
