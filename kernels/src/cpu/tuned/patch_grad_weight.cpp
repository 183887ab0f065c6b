#include "cpu/tuned/gemm_pairs.h"
#include "cpu/tuned/partial_sums.h"
#include "cpu/tuned/patches.h"
#include "cpu/tuned/staging.h"

namespace plumb::cpu::tuned {
namespace {

/// The gradient of a convolution's result, as it is stored in input 0.
template <class T>
class StoredGradient {
 public:
  StoredGradient(const Node& node, const ConvGeometry& geometry, int64_t block, const Context& context,
                 Workspace& workspace)
      : filters_(geometry.filters),
        block_(block),
        staged_(context, workspace, node.inputs[0], block * filters_) {}

  /// A part's pixels are a multiple of this.
  static int64_t unit() { return 1; }

  /// Calls visit(block of pixels, its rows, what to prefetch).
  template <class Visit>
  void for_each_block(const Operands& operands, Range pixels, int thread, const Visit& visit) const {
    for_pixel_blocks(pixels, block_, [&](Range block) {
      visit(block, staged_.read(operands, thread, 0, values_of(block, filters_)),
            next_rows(operands.in<T>(0), filters_, block, pixels.end));
    });
  }

 private:
  int64_t filters_, block_;
  Staging staged_;
};

/// The same from the gradient of its pooled map, which is spread an image at a time.
class SpreadGradient {
 public:
  SpreadGradient(const Node& node, const ops::PooledConvolution& op, int64_t block, const Context& context,
                 Workspace& workspace)
      : pooling_(op.pooling),
        block_(block),
        context_(context),
        pooled_(context, workspace, node.inputs[0], pooling_.output.area() * pooling_.channels),
        maps_(workspace.add_per_thread(unit() * pooling_.channels, context.threads())) {}

  int64_t unit() const { return pooling_.input.area(); }

  template <class Visit>
  void for_each_block(const Operands& operands, Range pixels, int thread, const Visit& visit) const {
    float* const map = maps_.at(operands, thread);
    for (int64_t first = pixels.begin; first < pixels.end; first += unit()) {
      const int64_t image = first / unit();
      const Range pooled = values_of({image, image + 1}, pooling_.output.area() * pooling_.channels);
      context_.simd.unpool(images_of(pooling_), pooled_.read(operands, thread, 0, pooled),
                           operands.in<int32_t>(ops::PooledConv2dGradWeight::winner) + pooled.begin, map);
      for_pixel_blocks({first, first + unit()}, block_, [&](Range block) {
        visit(block, map + (block.begin - first) * pooling_.channels, simd::Ahead{});
      });
    }
  }

 private:
  PoolGeometry pooling_;
  int64_t block_;
  Context context_;
  Staging pooled_;
  Scratch<float> maps_;
};

// The sums are kept transposed, [depth, filters], so that vectors run along the filters: a first layer's
// depth is only 9 or 27.
template <class T, class Gradient, class Source>
Kernel sum_over_patches(const char* name, const Node& node, const ConvGeometry& geometry,
                        const Source& source, const Context& context) {
  Workspace workspace;
  const Patches<T> patches(geometry, context, workspace);
  const Gradient gradient(node, source, patches.block, context, workspace);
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
  const bool in_pairs = context.for_matrix(patches.depth, patches.filters).pairs != nullptr;
  const Scratch<float> panels = in_pairs ? pair_buffers(context, workspace)
                                         : workspace.add_per_thread(patches.block * width, context.threads());

  const auto sum_part = [=](const Operands& operands, int64_t part, Range filters, int thread) {
    const Range pixels = part_of(patches.pixels, parts, part, gradient.unit());
    const auto add_block = [&](Range block, const float* dy_rows, simd::Ahead ahead) {
      for (int64_t group = 0; group < geometry.groups; ++group) {
        const float* a = patches.gather(context, operands, thread, operands.in<T>(1), group, block);
        for (int64_t j = filters.begin; j < filters.end; j += width) {
          const int64_t n = std::min(width, filters.end - j);
          const int64_t column = group * patches.filters + j;
          const simd::Matrix dy{dy_rows + column, geometry.filters, 1};
          float* const sum = sums.at(operands, part) + column;
          if (in_pairs) {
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
    };
    gradient.for_each_block(operands, pixels, thread, add_block);
  };
  return workspace.kernel(name, [=](const Operands& operands) {
    context.pool.run(parts * slices, [&](int64_t task, int thread) {
      sum_part(operands, task / slices, part_of(patches.filters, slices, task % slices, panel), thread);
    });
    sums.gather(operands, {0, patches.depth}, operands.out());
  });
}

}  // namespace

Kernel patch_grad_weight(const Node& node, const ConvGeometry& geometry, const Context& context) {
  return with_activation_type(node, [&]<class T> {
    return sum_over_patches<T, StoredGradient<T>>("patch gemm", node, geometry, geometry, context);
  });
}

Kernel pooled_grad_weight(const Node& node, const ops::PooledConvolution& op, const Context& context) {
  return with_activation_type(node, [&]<class T> {
    return sum_over_patches<T, SpreadGradient>("unpool and patch gemm", node, op.geometry, op, context);
  });
}

}  // namespace plumb::cpu::tuned
