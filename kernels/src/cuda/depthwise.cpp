#include "cuda/code/depthwise.h"

#include <bit>

#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/sum.h"
#include "workspace.h"

namespace plumb::cuda {
namespace {

/// What a block may have without asking.
constexpr size_t most_filter_bytes = 48 << 10;

TapWalk tap_walk(const Window& window, int64_t Size2::* axis, bool backwards) {
  const auto of = [&](const Size2& sizes) { return static_cast<int>(sizes.*axis); };
  TapWalk walk{of(window.output),   of(window.input),    of(window.kernel), of(window.stride),
               -of(window.padding), of(window.dilation), /*spacing=*/1,     0};
  if (backwards) {
    std::swap(walk.results, walk.sources);
    std::swap(walk.step, walk.spacing);
    walk.first = -walk.first;
    walk.tap_step = -walk.tap_step;
  }
  walk.inverse_spacing = ceil_div(int64_t{1} << 32, walk.spacing);
  return walk;
}

DepthwiseSizes depthwise_sizes(const ConvGeometry& geometry, Packing packing, bool backwards) {
  // Eight packs fill a cache line.
  const int64_t packs = geometry.channels / packing.width;
  const auto lanes = static_cast<unsigned>(std::bit_ceil<uint64_t>(std::min<int64_t>(packs, 8)));
  return {tap_walk(geometry, &Size2::h, backwards),
          tap_walk(geometry, &Size2::w, backwards),
          static_cast<int>(geometry.batch),
          static_cast<int>(geometry.channels),
          lanes,
          static_cast<unsigned>(ceil_div(packs, lanes))};
}

/// The kernels count in 32 bits, and TapWalk's division is exact only for small numbers.
bool suits_depthwise(const ConvGeometry& geometry) {
  const auto reach = [&](int64_t Size2::* axis) {
    return (geometry.input.*axis + 2 * geometry.padding.*axis + DepthwiseArguments::pixels) *
           geometry.stride.*axis;
  };
  return geometry.groups > 1 && geometry.groups == geometry.channels && geometry.groups == geometry.filters &&
         geometry.kernel.area() * 64 * sizeof(float) <= most_filter_bytes &&
         std::max({geometry.x_shape().count(), geometry.y_shape().count(), geometry.weight_shape().count(),
                   reach(&Size2::h), reach(&Size2::w)}) <= 1 << 29;
}

Kernel depthwise_sweep(const Node& node, const Context& context, const DepthwiseSizes& sizes,
                       Packing packing) {
  const int64_t items =
      int64_t{sizes.images} * sizes.down.results * ceil_div(sizes.across.results, DepthwiseArguments::pixels);
  const int64_t blocks = sizes.strips * ceil_div(items * sizes.lanes, depthwise_threads);
  const size_t filter_bytes =
      sizeof(float) * sizes.down.taps * sizes.across.taps * sizes.lanes * packing.width;
  return {"depthwise", 0, [=](const Operands& at) {
            const Buffer bias = node.op.is<ops::Conv2d>() ? input_of(node, at, 2) : Buffer{};
            context.launch(convolve_channels.of(packing), blocks,
                           {sizes, input_of(node, at, 0), input_of(node, at, 1), bias, output_of(node, at),
                            epilogue_of(node, at)},
                           filter_bytes);
          }};
}

Kernel depthwise_grad_weight(const Node& node, const Context& context, const DepthwiseSizes& sizes,
                             Packing packing) {
  const Entry<DepthwiseGradArguments> entry = correlate_channels.of(packing);
  const int64_t rows = int64_t{sizes.images} * sizes.down.results;
  const int64_t part_threads = int64_t{sizes.strips} * sizes.lanes * sizes.down.taps * sizes.across.taps;
  const int64_t filling = int64_t{context.multiprocessors} * entry.resident_blocks * entry.threads;
  const int64_t part_rows = ceil_div(rows, std::max<int64_t>(filling / part_threads, 1));
  const int64_t parts = ceil_div(rows, part_rows);

  const int64_t count = node.outputs[0].shape.count();
  const Value partials{{{parts, count}, DType::float32}};
  const Sum sum(context, partials, {{{count}, node.outputs[0].dtype}}, untyped_packing(count));
  Workspace workspace;
  const Scratch for_partials = workspace.add(partials.bytes());
  const Scratch for_sum = workspace.add(sum.workspace_bytes());
  return {"depthwise", workspace.bytes(), [=](const Operands& at) {
            context.launch(entry, ceil_div(parts * part_threads, entry.threads),
                           {sizes, input_of(node, at, 0), input_of(node, at, 1), static_cast<int>(parts),
                            static_cast<int>(part_rows), for_partials.at<float>(at)});
            sum.enqueue({for_partials.at(at), DType::float32}, output_of(node, at), for_sum.at(at));
          }};
}

}  // namespace

std::optional<Kernel> depthwise_kernel(const Node& node, const Context& context,
                                       const ConvGeometry& geometry) {
  if (!suits_depthwise(geometry)) return std::nullopt;
  std::vector<Value> streamed = node.inputs;
  streamed.push_back(node.outputs[0]);
  const Packing packing = packings_for(streamed, geometry.channels)[0];
  const DepthwiseSizes sizes = depthwise_sizes(geometry, packing, node.op.is<ops::Conv2dGradInput>());
  return node.op.is<ops::Conv2dGradWeight>() ? depthwise_grad_weight(node, context, sizes, packing)
                                             : depthwise_sweep(node, context, sizes, packing);
}

}  // namespace plumb::cuda
