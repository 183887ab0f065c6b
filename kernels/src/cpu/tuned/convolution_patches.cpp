#include "cpu/tuned/kernels.h"
#include "cpu/tuned/patches.h"
#include "cpu/tuned/staging.h"

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

template <class T>
Kernel patch_forward(const Node& node, const ConvGeometry& geometry, const Context& context) {
  Workspace workspace;
  const Patches<T> patches(geometry, context, workspace);
  const PackedMatrix weights(context, workspace, patches.depth, patches.filters, geometry.groups);
  const Staging y(context, workspace, node.outputs[0], patches.block * geometry.filters);
  const auto convolve = [=](const Operands& operands, Range block, int thread) {
    const Range values = values_of(block, geometry.filters);
    const simd::Epilogue epilogue = y.is_buffered() ? simd::Epilogue{.bias = operands.in(2)}
                                                    : epilogue_of(node, operands, operands.in(2));
    for (int64_t group = 0; group < geometry.groups; ++group) {
      const int64_t column = group * patches.filters;
      weights.multiply(operands,
                       {.thread = thread,
                        .m = block.size(),
                        .a = patches.gather(context, operands, thread, operands.in<T>(0), group, block),
                        .a_row = patches.row,
                        .c = y.place(operands, thread, values.begin) + column,
                        .c_row = geometry.filters,
                        .epilogue = shifted(epilogue, values.begin + column, column),
                        .copy = group,
                        .ahead = next_rows(operands.out<T>(), geometry.filters, block, patches.pixels)});
    }
    if (y.is_buffered()) y.finish(node, operands, thread, values);
  };
  return workspace.kernel("patch gemm", [=](const Operands& operands) {
    weights.pack(operands, {operands.in(1), 1, patches.depth}, patches.depth * patches.filters);
    const int64_t parts = std::min(round_up(ceil_div(patches.pixels, patches.block), context.threads()),
                                   int64_t{4} * ThreadPool::tasks_per_thread * context.threads());
    context.pool.run(parts, [&](int64_t part, int thread) {
      for_pixel_blocks(part_of(patches.pixels, parts, part, tile_rows), patches.block,
                       [&](Range block) { convolve(operands, block, thread); });
    });
  });
}

/// Each image's map is pooled while it is in the cache, and is never stored.
template <class T>
Kernel pooled_forward(const Node& node, const ops::PooledConv2d& op, const Context& context) {
  Workspace workspace;
  const Patches<T> patches(op.geometry, context, workspace);
  const PackedMatrix weights(context, workspace, patches.depth, patches.filters);
  const int64_t area = op.geometry.output.area();
  const Scratch<float> maps = workspace.add_per_thread(area * patches.filters, context.threads());
  const int64_t pooled_values = op.pooling.output.area() * patches.filters;
  const Staging y(context, workspace, node.outputs[0], pooled_values, op.geometry.batch);
  const auto convolve = [=, keeps_winners = !node.outputs[1].unread](const Operands& operands, int64_t image,
                                                                     int thread) {
    float* const map = maps.at(operands, thread);
    const Range pixels{image * area, (image + 1) * area};
    for_pixel_blocks(pixels, patches.block, [&](Range block) {
      weights.multiply(operands, {.thread = thread,
                                  .m = block.size(),
                                  .a = patches.gather(context, operands, thread, operands.in<T>(0), 0, block),
                                  .a_row = patches.row,
                                  .c = map + (block.begin - pixels.begin) * patches.filters,
                                  .c_row = patches.filters,
                                  .epilogue = {.bias = operands.in(2), .relu = op.relu}});
    });
    const int64_t first = image * pooled_values;
    context.simd.max_pool(images_of(op.pooling), map, 0, op.pooling.output.h,
                          y.place(operands, thread, first),
                          keeps_winners ? operands.out<int32_t>(1) + first : nullptr);
    y.store(operands, thread, {first, first + pooled_values});
  };
  return workspace.kernel("patch gemm and pool", [=](const Operands& operands) {
    weights.pack(operands, {operands.in(1), 1, patches.depth});
    context.pool.run(op.geometry.batch,
                     [&](int64_t image, int thread) { convolve(operands, image, thread); });
  });
}

Kernel patch_grad_input(const Node& node, const ConvGeometry& geometry, const Context& context) {
  Workspace workspace;
  const Patches<float> patches(geometry, context, workspace);
  const PackedMatrix weights(context, workspace, patches.filters, patches.depth, geometry.groups);
  const int64_t image_values = geometry.input.area() * geometry.channels;
  const int64_t image_pixels = geometry.output.area();
  // Patches overlap, so each image is summed by one thread.
  const int64_t parts =
      std::min(geometry.batch, round_up(ceil_div(patches.pixels, patches.block), context.threads()));
  const Staging staged_dy(context, workspace, node.inputs[0], patches.block * geometry.filters);
  const Staging staged_dx(context, workspace, node.outputs[0], ceil_div(geometry.batch, parts) * image_values,
                          parts);
  const auto sum_images = [=](const Operands& operands, int64_t part, int thread) {
    const Range images = part_of(geometry.batch, parts, part);
    const Range pixels = values_of(images, image_pixels);
    float* const dx = staged_dx.place(operands, thread, images.begin * image_values);
    if (!patches.are_input) std::fill_n(dx, images.size() * image_values, 0.0F);
    for_pixel_blocks(pixels, patches.block, [&](Range block) {
      const float* dy = staged_dy.read(operands, thread, 0, values_of(block, geometry.filters));
      const int64_t first = block.begin - pixels.begin;
      for (int64_t group = 0; group < geometry.groups; ++group) {
        float* const channels = dx + group * patches.images.channels;
        float* const product =
            patches.are_input ? channels + first * patches.row : patches.scratch.at(operands, thread);
        weights.multiply(operands, {.thread = thread,
                                    .m = block.size(),
                                    .a = dy + group * patches.filters,
                                    .a_row = geometry.filters,
                                    .c = product,
                                    .c_row = patches.row,
                                    .copy = group});
        if (!patches.are_input)
          context.simd.add_patches(patches.images, product, patches.row, first, block.size(), channels);
      }
    });
    staged_dx.finish(node, operands, thread, values_of(images, image_values));
  };
  return workspace.kernel("patch gemm", [=](const Operands& operands) {
    weights.pack(operands, {operands.in(1), patches.depth, 1}, patches.depth * patches.filters);
    context.pool.run(parts, [&](int64_t part, int thread) { sum_images(operands, part, thread); });
  });
}

}  // namespace

Kernel patch_convolution(const Node& node, const ConvGeometry& geometry, Direction direction,
                         const Context& context) {
  if (direction == Direction::grad_weight) return patch_grad_weight(node, geometry, context);
  if (direction == Direction::grad_input) return patch_grad_input(node, geometry, context);
  return with_activation_type(node, [&]<class T> { return patch_forward<T>(node, geometry, context); });
}

std::vector<Kernel> pooled_convolution_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::PooledConv2d>())
    return {with_activation_type(node, [&]<class T> { return pooled_forward<T>(node, *op, context); })};
  if (const auto* op = node.op.as<ops::PooledConv2dGradWeight>())
    return {pooled_grad_weight(node, *op, context)};
  return {};
}

}  // namespace plumb::cpu::tuned
