#include "cpu/tuned/winograd_stages.h"

namespace plumb::cpu::tuned {
namespace {

WinogradStages::Mode mode_of(const Node& node, WinogradChoice choice) {
  if (node.op.as<ops::Conv2d>() != nullptr) return WinogradStages::forward;
  return choice.overlapping ? WinogradStages::overlapping : WinogradStages::mirrored;
}

Size2 mirrored_padding(const ConvGeometry& geometry) {
  return {geometry.kernel.h - 1 - geometry.padding.h, geometry.kernel.w - 1 - geometry.padding.w};
}

/// The weights [filters, taps, channels] of one tap, as a matrix of source channels by result channels.
simd::Matrix weights_of_tap(const WinogradStages& stages, const float* weights, int64_t tap) {
  const int64_t taps = stages.tiling.taps;
  const bool is_forward = stages.mode == WinogradStages::forward;
  const int64_t channels = is_forward ? stages.source.channels : stages.result.channels;
  if (stages.mode == WinogradStages::mirrored) tap = taps - 1 - tap;
  const simd::Matrix filters_by_channels{
      .data = weights + tap * channels, .row = taps * channels, .column = 1};
  return is_forward ? transpose_of(filters_by_channels) : filters_by_channels;
}

}  // namespace

WinogradStages::WinogradStages(const Node& given_node, const ConvGeometry& geometry, WinogradChoice choice,
                               const Context& given_context)
    : node(given_node),
      context(given_context),
      mode(mode_of(node, choice)),
      kept(choice.kept),
      tiling(choice.form, mode == mirrored ? geometry.input : geometry.output, geometry.batch) {
  const simd::TileGrid x =
      tiling.over(geometry.input, geometry.channels, mode == mirrored ? 0 : geometry.padding);
  const simd::TileGrid y =
      tiling.over(geometry.output, geometry.filters, mode == mirrored ? mirrored_padding(geometry) : 0);
  source = mode == forward ? x : y;
  result = mode == forward ? y : x;
}

void WinogradStages::transform_tiles(const Operands& operands, Range tiles, const float* zeros,
                                     const simd::Spectrum& to) const {
  with_activation_type(node, [&]<class T> {
    const auto transform =
        mode == overlapping ? tiling.transforms<T>().output_gradient : tiling.transforms<T>().input;
    transform(operands.in<T>(0), source, tiles.begin, tiles.size(), zeros, to);
  });
}

void WinogradStages::transform_filters(const Operands& operands, Range depth, Range channels, float* taps,
                                       const simd::Spectrum& to) const {
  // The weights are first packed as [panels, taps, depth, panel], so that a panel's taps adjoin.
  const int64_t panel = context.simd.panel;
  const int64_t tap_floats = depth.size() * panel;
  const int64_t panel_floats = tiling.taps * tap_floats;
  for (int64_t tap = 0; tap < tiling.taps; ++tap) {
    const simd::Matrix weights =
        submatrix(weights_of_tap(*this, operands.in(1), tap), depth.begin, channels.begin);
    context.simd.pack_columns(weights, depth.size(), channels.size(), taps + tap * tap_floats, panel_floats);
  }
  for (int64_t index = 0; index * panel < channels.size(); ++index)
    tiling.routines.transform_filters(taps + index * panel_floats, tap_floats, to.data + index * to.panel,
                                      to.position);
}

void WinogradStages::multiply(const Block& block, Lookahead& lookahead) const {
  for (int64_t position = 0; position < tiling.positions; ++position) {
    context.simd.multiply({.m = block.tile_count,
                           // The rows of products have room for whole vectors.
                           .n = round_up(block.channel_count, context.simd.lanes),
                           .k = block.depth.size(),
                           .a = tiles_of(submatrix(matrix_at(block.tiles, position), 0, block.depth.begin)),
                           .b = panels_at(block.filters, position),
                           .c = block.products.data + position * block.products.position,
                           .c_row = block.products.tile,
                           .accumulate = block.depth.begin > 0,
                           .ahead = lookahead.take(),
                           // What is kept comes from memory, and streams past the other.
                           .by_panels = kept == Kept::filters,
                           .next_b = tiling.after(block.filters, position)});
  }
}

void WinogradStages::restore(const Operands& operands, const simd::Spectrum& products, Range tiles,
                             Range channels) const {
  const float* bias = mode == forward ? operands.in(2) : nullptr;
  with_activation_type(node, [&]<class T> {
    tiling.transforms<T>().restore_output(products, result, tiles.begin, tiles.size(), channels.begin,
                                          channels.end, operands.out<T>(),
                                          epilogue_of<T>(node, operands, bias));
  });
}

}  // namespace plumb::cpu::tuned
