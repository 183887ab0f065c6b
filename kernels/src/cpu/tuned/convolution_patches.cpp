#include "cpu/tuned/convolution.h"
#include "cpu/tuned/gemm_pairs.h"
#include "cpu/tuned/partial_sums.h"
#include "cpu/tuned/staging.h"

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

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
        block(std::min(round_up(pixels, tile_rows),
                       round_up(std::clamp<int64_t>((32 << 10) / (depth + filters), 96, 384), tile_rows))),
        scratch(workspace.add(are_input ? 0 : block * row, context.threads())) {}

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

  template <class Visit>
  void for_each_block(Range range, const Visit& visit) const {
    const int64_t size = even_block(range.size(), block, tile_rows);
    for (int64_t first = range.begin; first < range.end; first += size) {
      visit(block_from(first, size, range.end));
    }
  }

  simd::Images images;
  int64_t pixels, depth, filters;
  /// A 1 x 1 convolution of floats needs no copy.
  bool are_input;
  int64_t row, block;
  Scratch<float> scratch;
};

/// The block of a matrix's rows that follows `block`, up to row `end`.
template <class T>
simd::Ahead next_rows(const T* matrix, int64_t columns, Range block, int64_t end) {
  return corner_of<T>({matrix + block.end * columns, 0, 1}, 1,
                      block_from(block.end, block.size(), end).size() * columns);
}

Range values_of(Range rows, int64_t columns) { return {rows.begin * columns, rows.end * columns}; }

template <class T>
Kernel patch_forward(const Node& node, const ConvGeometry& geometry, const Context& context) {
  Workspace workspace;
  const Patches<T> patches(geometry, context, workspace);
  const PackedMatrix weights(context, workspace, patches.depth, patches.filters, geometry.groups);
  const Staging<T> y(context, workspace, patches.block * geometry.filters);
  const auto convolve = [=](const Operands& operands, Range block, int thread) {
    const Range values = values_of(block, geometry.filters);
    const simd::Epilogue epilogue =
        y.is_buffered ? simd::Epilogue{.bias = operands.in(2)} : epilogue_of(node, operands, operands.in(2));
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
    if (y.is_buffered) y.finish(node, operands, thread, values);
  };
  return {"patch gemm", workspace.bytes(), [=](const Operands& operands) {
            weights.pack(operands, {operands.in(1), 1, patches.depth}, patches.depth * patches.filters);
            const int64_t parts =
                std::min(round_up(ceil_div(patches.pixels, patches.block), context.threads()),
                         int64_t{4} * ThreadPool::tasks_per_thread * context.threads());
            context.pool.run(parts, [&](int64_t part, int thread) {
              patches.for_each_block(part_of(patches.pixels, parts, part, tile_rows),
                                     [&](Range block) { convolve(operands, block, thread); });
            });
          }};
}

template <class T>
Kernel patch_grad_input(const Node& node, const ConvGeometry& geometry, const Context& context) {
  Workspace workspace;
  const Patches<float> patches(geometry, context, workspace);
  const PackedMatrix weights(context, workspace, patches.filters, patches.depth, geometry.groups);
  const int64_t image_values = geometry.input.area() * geometry.channels;
  const int64_t image_pixels = geometry.output.area();
  // Patches overlap, so each image is summed by one thread.
  const int64_t parts =
      std::min(geometry.batch, round_up(ceil_div(patches.pixels, patches.block), context.threads()));
  const Staging<T> staged_dy(context, workspace, patches.block * geometry.filters);
  const Staging<T> staged_dx(context, workspace, ceil_div(geometry.batch, parts) * image_values, parts);
  const auto sum_images = [=](const Operands& operands, int64_t part, int thread) {
    const Range images = part_of(geometry.batch, parts, part);
    const int slot = staged_dx.slot(part, thread);
    const Range pixels = values_of(images, image_pixels);
    float* const dx = staged_dx.place(operands, slot, images.begin * image_values);
    if (!patches.are_input) std::fill_n(dx, images.size() * image_values, 0.0F);
    patches.for_each_block(pixels, [&](Range block) {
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
    staged_dx.finish(node, operands, slot, values_of(images, image_values));
  };
  return {"patch gemm", workspace.bytes(), [=](const Operands& operands) {
            weights.pack(operands, {operands.in(1), patches.depth, 1}, patches.depth * patches.filters);
            context.pool.run(parts, [&](int64_t part, int thread) { sum_images(operands, part, thread); });
          }};
}

// The sums are kept transposed, [depth, filters], so that vectors run along the filters: a first layer's
// depth is only 9 or 27.
template <class T>
Kernel patch_grad_weight(const ConvGeometry& geometry, const Context& context) {
  Workspace workspace;
  const Patches<T> patches(geometry, context, workspace);
  const int64_t panel = context.simd.panel;
  const int64_t total = patches.depth * geometry.filters;
  // Parts share out the pixels, each with sums of its own. Where those would be large, slices share out the
  // filters.
  constexpr int64_t most_sum_floats = 4 << 20;
  const int64_t wanted = int64_t{context.threads()} *
                         (total < (16 << 10) && context.threads() > 1 ? ThreadPool::tasks_per_thread : 1);
  const int64_t parts = std::max<int64_t>(
      1, std::min({wanted, most_sum_floats / total, ceil_div(patches.pixels, patches.block)}));
  const int64_t slices = std::min(ceil_div(context.threads(), parts), ceil_div(patches.filters, panel));
  constexpr int64_t width = 256;
  const PartialSums sums(context, workspace, patches.depth, geometry.filters, parts);
  const Scratch<float> panels = context.pairs != nullptr
                                    ? pair_buffers(context, workspace)
                                    : workspace.add(patches.block * width, context.threads());
  const Staging<T> staged_dy(context, workspace, patches.block * geometry.filters);

  const auto sum_part = [=](const Operands& operands, int64_t part, Range filters, int thread) {
    const Range pixels = part_of(patches.pixels, parts, part);
    patches.for_each_block(pixels, [&](Range block) {
      const float* dy_rows = staged_dy.read(operands, thread, 0, values_of(block, geometry.filters));
      for (int64_t group = 0; group < geometry.groups; ++group) {
        const float* a = patches.gather(context, operands, thread, operands.in<T>(1), group, block);
        for (int64_t j = filters.begin; j < filters.end; j += width) {
          const int64_t n = std::min(width, filters.end - j);
          const int64_t column = group * patches.filters + j;
          const simd::Matrix dy{dy_rows + column, geometry.filters, 1};
          float* const sum = sums.at(operands, part) + column;
          if (context.pairs != nullptr) {
            multiply_in_pairs<float>(
                context, {patches.depth, n, block.size(), {a, 1, patches.row}, dy, sum, geometry.filters},
                panels.at(operands, thread), block.begin > pixels.begin);
            continue;
          }
          context.simd.multiply(
              {.m = patches.depth,
               .n = n,
               .k = block.size(),
               .a = tiles_of({a, 1, patches.row}),
               .b = pack_panels(context.simd, dy, block.size(), n, panels.at(operands, thread)),
               .c = sum,
               .c_row = geometry.filters,
               .accumulate = block.begin > pixels.begin,
               .ahead = next_rows(operands.in<T>(0), geometry.filters, block, pixels.end)});
        }
      }
    });
  };
  return {"patch gemm", workspace.bytes(), [=](const Operands& operands) {
            context.pool.run(parts * slices, [&](int64_t task, int thread) {
              sum_part(operands, task / slices, part_of(patches.filters, slices, task % slices, panel),
                       thread);
            });
            sums.gather(operands, {0, patches.depth}, operands.out());
          }};
}

}  // namespace

Kernel patch_convolution(const Node& node, const ConvGeometry& geometry, Direction direction,
                         const Context& context) {
  return with_activation_type(node, [&]<class T> {
    if (direction == Direction::forward) return patch_forward<T>(node, geometry, context);
    if (direction == Direction::grad_input) return patch_grad_input<T>(node, geometry, context);
    return patch_grad_weight<T>(geometry, context);
  });
}

}  // namespace plumb::cpu::tuned
