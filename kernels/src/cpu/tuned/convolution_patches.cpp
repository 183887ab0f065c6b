#include "cpu/tuned/convolution.h"
#include "cpu/tuned/gemm_pairs.h"
#include "cpu/tuned/kernels.h"
#include "cpu/tuned/partial_sums.h"
#include "cpu/tuned/staging.h"
#include "fused_ops.h"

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

simd::Images one_image_of(const PoolGeometry& pooling) {
  return {pooling, 1, pooling.channels, pooling.channels};
}

/// Each image's map is pooled while it is in the cache, and is never stored.
Kernel pooled_forward(const Node& node, const ops::PooledConv2d& op, const Context& context) {
  Workspace workspace;
  const Patches<float> patches(op.geometry, context, workspace);
  const PackedMatrix weights(context, workspace, patches.depth, patches.filters);
  const int64_t area = op.geometry.output.area();
  const Scratch<float> maps = workspace.add(area * patches.filters, context.threads());
  const auto convolve = [=, keeps_winners = !node.outputs[1].unread](const Operands& operands, int64_t image,
                                                                     int thread) {
    float* const map = maps.at(operands, thread);
    const Range pixels{image * area, (image + 1) * area};
    patches.for_each_block(pixels, [&](Range block) {
      weights.multiply(operands, {.thread = thread,
                                  .m = block.size(),
                                  .a = patches.gather(context, operands, thread, operands.in(0), 0, block),
                                  .a_row = patches.row,
                                  .c = map + (block.begin - pixels.begin) * patches.filters,
                                  .c_row = patches.filters,
                                  .epilogue = {.bias = operands.in(2), .relu = op.relu}});
    });
    const int64_t first = image * op.pooling.output.area() * patches.filters;
    context.simd.max_pool(one_image_of(op.pooling), map, 0, op.pooling.output.h, operands.out() + first,
                          keeps_winners ? operands.out<int32_t>(1) + first : nullptr);
  };
  return {"patch gemm and pool", workspace.bytes(), [=](const Operands& operands) {
            weights.pack(operands, {operands.in(1), 1, patches.depth});
            context.pool.run(op.geometry.batch,
                             [&](int64_t image, int thread) { convolve(operands, image, thread); });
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

/// The gradient of a convolution's result, as it is stored in input 0.
template <class T>
class StoredGradient {
 public:
  StoredGradient(const ConvGeometry& geometry, const Patches<T>& patches, const Context& context,
                 Workspace& workspace)
      : filters_(geometry.filters),
        patches_(patches),
        staged_(context, workspace, patches.block * filters_) {}

  /// A part's pixels are a multiple of this.
  static int64_t unit() { return 1; }

  /// Calls visit(block of pixels, its rows, what to prefetch).
  template <class Visit>
  void for_each_block(const Operands& operands, Range pixels, int thread, const Visit& visit) const {
    patches_.for_each_block(pixels, [&](Range block) {
      visit(block, staged_.read(operands, thread, 0, values_of(block, filters_)),
            next_rows(operands.in<T>(0), filters_, block, pixels.end));
    });
  }

 private:
  int64_t filters_;
  Patches<T> patches_;
  Staging<T> staged_;
};

/// The same from the gradient of its pooled map, which is spread an image at a time.
class SpreadGradient {
 public:
  SpreadGradient(const ops::PooledConvolution& op, const Patches<float>& patches, const Context& context,
                 Workspace& workspace)
      : pooling_(op.pooling),
        patches_(patches),
        context_(context),
        maps_(workspace.add(unit() * pooling_.channels, context.threads())) {}

  int64_t unit() const { return pooling_.input.area(); }

  template <class Visit>
  void for_each_block(const Operands& operands, Range pixels, int thread, const Visit& visit) const {
    float* const map = maps_.at(operands, thread);
    for (int64_t first = pixels.begin; first < pixels.end; first += unit()) {
      const int64_t pooled = first / unit() * pooling_.output.area() * pooling_.channels;
      context_.simd.unpool(one_image_of(pooling_), operands.in(0) + pooled,
                           operands.in<int32_t>(ops::PooledConv2dGradWeight::winner) + pooled, map);
      patches_.for_each_block({first, first + unit()}, [&](Range block) {
        visit(block, map + (block.begin - first) * pooling_.channels, simd::Ahead{});
      });
    }
  }

 private:
  PoolGeometry pooling_;
  Patches<float> patches_;
  Context context_;
  Scratch<float> maps_;
};

// The sums are kept transposed, [depth, filters], so that vectors run along the filters: a first layer's
// depth is only 9 or 27.
template <class T, class Gradient, class Source>
Kernel patch_grad_weight(const char* name, const ConvGeometry& geometry, const Source& source,
                         const Context& context) {
  Workspace workspace;
  const Patches<T> patches(geometry, context, workspace);
  const Gradient gradient(source, patches, context, workspace);
  const int64_t panel = context.simd.panel;
  const int64_t total = patches.depth * geometry.filters;
  // Parts share out the pixels, each with sums of its own. Where those would be large, slices share out the
  // filters.
  constexpr int64_t most_sum_floats = 4 << 20;
  const int64_t wanted = int64_t{context.threads()} *
                         (total < (16 << 10) && context.threads() > 1 ? ThreadPool::tasks_per_thread : 1);
  const int64_t parts =
      std::max<int64_t>(1, std::min({wanted, most_sum_floats / total,
                                     ceil_div(patches.pixels, std::max(patches.block, gradient.unit()))}));
  const int64_t slices = std::min(ceil_div(context.threads(), parts), ceil_div(patches.filters, panel));
  constexpr int64_t width = 256;
  const PartialSums sums(context, workspace, patches.depth, geometry.filters, parts);
  const Scratch<float> panels = context.pairs != nullptr
                                    ? pair_buffers(context, workspace)
                                    : workspace.add(patches.block * width, context.threads());

  const auto sum_part = [=](const Operands& operands, int64_t part, Range filters, int thread) {
    const Range pixels = part_of(patches.pixels, parts, part, gradient.unit());
    gradient.for_each_block(
        operands, pixels, thread, [&](Range block, const float* dy_rows, simd::Ahead ahead) {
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
                   .ahead = ahead});
            }
          }
        });
  };
  return {name, workspace.bytes(), [=](const Operands& operands) {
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
    return patch_grad_weight<T, StoredGradient<T>>("patch gemm", geometry, geometry, context);
  });
}

std::vector<Kernel> pooled_convolution_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::PooledConv2d>()) return {pooled_forward(node, *op, context)};
  if (const auto* op = node.op.as<ops::PooledConv2dGradWeight>())
    return {patch_grad_weight<float, SpreadGradient>("unpool and patch gemm", op->geometry, *op, context)};
  return {};
}

}  // namespace plumb::cpu::tuned
