#pragma once

#include "cpu/tuned/convolution.h"
#include "cpu/tuned/gemm_blocks.h"
#include "fused_ops.h"

namespace plumb::cpu::tuned {

/// One group of a convolution as a GEMM: y [pixels, filters] = patches [pixels, depth] weight' [depth,
/// filters].
template <class T>
struct Patches {
  Patches(const ConvGeometry& geometry, const Context& context, Workspace& workspace)
      : images{geometry, geometry.batch, geometry.channels / geometry.groups, geometry.channels},
        pixels(geometry.batch * geometry.output.area()),
        depth(geometry.kernel.area() * images.channels),
        filters(geometry.filters / geometry.groups),
        are_input(std::is_same_v<T, float> && is_pointwise(geometry)),
        row(are_input ? geometry.channels : patch_row(depth, context)),
        block(std::min(
            round_up(pixels, simd::tile_rows),
            round_up(std::clamp<int64_t>((32 << 10) / (depth + filters), 96, 384), simd::tile_rows))),
        scratch(workspace.add_per_thread(are_input ? 0 : block * row, context.threads())) {}

  /// The patches of at most `block` pixels, `row` apart.
  const float* gather(const Context& context, const Operands& operands, int thread, const T* x, int64_t group,
                      Range range) const {
    x += group * images.channels;
    if constexpr (std::is_same_v<T, float>) {
      if (are_input) return x + range.begin * row;
    }
    context.simd_for<T>().gather_patches(images, x, range.begin, range.size(), scratch.at(operands, thread),
                                         row);
    return scratch.at(operands, thread);
  }

  simd::Images images;
  int64_t pixels, depth, filters;
  /// A 1 x 1 convolution of floats needs no copy.
  bool are_input;
  int64_t row, block;
  Scratch<float> scratch;
};

/// Calls visit(block) on even blocks of whole tiles, each of at most `most` pixels.
template <class Visit>
void for_pixel_blocks(Range pixels, int64_t most, const Visit& visit) {
  for_blocks(pixels, even_block(pixels.size(), most, simd::tile_rows), visit);
}

/// The block of a matrix's rows that follows `block`, up to row `end`.
template <class T>
simd::Ahead next_rows(const T* matrix, int64_t columns, Range block, int64_t end) {
  return corner_of<T>({matrix + block.end * columns, 0, 1}, 1,
                      block_from(block.end, block.size(), end).size() * columns);
}

Kernel patch_grad_weight(const Node& node, const ConvGeometry& geometry, const Context& context);
Kernel pooled_grad_weight(const Node& node, const ops::PooledConvolution& op, const Context& context);

}  // namespace plumb::cpu::tuned
