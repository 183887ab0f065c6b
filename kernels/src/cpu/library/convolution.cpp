#include "plumb/core/ops/convolution.h"

#include "cpu/library/blas.h"
#include "cpu/library/kernels.h"
#include "workspace.h"

namespace plumb::cpu::library {
namespace {

/// Enough pixels to pay for packing the filters once more, and few enough to keep the patches small.
constexpr int64_t max_block = 512;

/// The im2col matrix of one group: a row for each output pixel of the batch, a column for each tap and
/// channel.
struct Patches : ConvGeometry {
  int64_t rows() const { return batch * output.area(); }
  int64_t columns() const { return kernel.area() * group_channels(); }
  int64_t group_channels() const { return channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  /// A plain 1x1 convolution's input is its own im2col matrix.
  bool is_input() const { return kernel == 1 && stride == 1 && padding == 0 && groups == 1; }
  Scratch<float> add_scratch(Workspace& workspace, int threads) const {
    return workspace.add_per_thread(is_input() ? 0 : std::min(max_block, rows()) * columns(), threads);
  }

  /// Returns rows [first, first + count), copied to `scratch` if need be.
  const float* gather(const float* x, int64_t group, int64_t first, int64_t count, float* scratch) const {
    if (is_input()) return x + first * channels;
    for_runs(
        group, first, count,
        [=](int64_t patch, int64_t image, int64_t length) {
          std::copy_n(x + image, length, scratch + patch);
        },
        [=](int64_t patch, int64_t length) { std::fill_n(scratch + patch, length, 0.0F); });
    return scratch;
  }

  /// col2im: adds each value to the place that gather() would take it from.
  void scatter(const float* patches, int64_t group, int64_t first, int64_t count, float* x) const {
    for_runs(
        group, first, count,
        [=](int64_t patch, int64_t image, int64_t length) {
          for (int64_t i = 0; i < length; ++i) x[image + i] += patches[patch + i];
        },
        [](int64_t, int64_t) {});
  }

 private:
  /// Calls inside(offset in the patches, offset in x, length), or outside(offset in the patches, length) for
  /// padding.
  template <class Inside, class Outside>
  void for_runs(int64_t group, int64_t first, int64_t count, const Inside& inside,
                const Outside& outside) const {
    const int64_t width = group_channels();
    int64_t patch = 0;
    for (int64_t pixel = first; pixel < first + count; ++pixel) {
      const int64_t image = pixel / output.area();
      const int64_t top = pixel / output.w % output.h * stride.h - padding.h;
      const int64_t left = pixel % output.w * stride.w - padding.w;
      const bool adjacent = groups == 1 && dilation.w == 1 && left >= 0 && left + kernel.w <= input.w;
      const int64_t taps = adjacent ? kernel.w : 1;
      for (int64_t r = 0; r < kernel.h; ++r) {
        const int64_t h = top + r * dilation.h;
        for (int64_t s = 0; s < kernel.w; s += taps, patch += taps * width) {
          const int64_t w = left + s * dilation.w;
          if (h < 0 || h >= input.h || w < 0 || w >= input.w) {
            outside(patch, taps * width);
          } else {
            inside(patch, ((image * input.h + h) * input.w + w) * channels + group * width, taps * width);
          }
        }
      }
    }
  }
};

/// Calls body(group, first, count) on blocks of rows [begin, end).
template <class Body>
void for_blocks(const Patches& patches, int64_t begin, int64_t end, const Body& body) {
  const int64_t block = ceil_div(end - begin, ceil_div(end - begin, max_block));
  for (int64_t first = begin; first < end; first += block) {
    for (int64_t group = 0; group < patches.groups; ++group) body(group, first, std::min(block, end - first));
  }
}

/// How many of `count` items, each of `rows` rows, a task takes: about a block, and as many tasks for every
/// thread.
int64_t items_per_task(int64_t count, int64_t rows, int threads) {
  return ceil_div(count, round_up(ceil_div(count * rows, max_block), threads));
}

Kernel forward(const Patches& patches, ThreadPool& pool) {
  const Gemm gemm = Gemm{.m = max_block,
                         .n = patches.group_filters(),
                         .k = patches.columns(),
                         .transpose_b = true,
                         .c_stride = patches.filters}
                        .checked();
  const int64_t share = items_per_task(patches.rows(), 1, pool.size());
  Workspace workspace;
  const auto scratch = patches.add_scratch(workspace, pool.size());
  return workspace.kernel("im2col + sgemm", [=, &pool](const Operands& at) {
    pool.run(ceil_div(patches.rows(), share), [&](int64_t task, int thread) {
      const int64_t end = std::min(patches.rows(), (task + 1) * share);
      for_blocks(patches, task * share, end, [&](int64_t group, int64_t first, int64_t count) {
        const int64_t filter = group * gemm.n;
        gemm.with_rows(count).run(patches.gather(at.in(0), group, first, count, scratch.at(at, thread)),
                                  at.in(1) + filter * gemm.k, at.out() + first * patches.filters + filter,
                                  at.in(2) ? at.in(2) + filter : nullptr);
      });
    });
  });
}

/// Windows overlap, so a task takes whole images.
Kernel input_gradient(const Patches& patches, ThreadPool& pool) {
  const Gemm gemm =
      Gemm{.m = max_block, .n = patches.columns(), .k = patches.group_filters(), .a_stride = patches.filters}
          .checked();
  const int64_t pixels = patches.output.area();
  const int64_t image_values = patches.input.area() * patches.channels;
  const int64_t share = items_per_task(patches.batch, pixels, pool.size());
  Workspace workspace;
  const auto scratch = patches.add_scratch(workspace, pool.size());
  return workspace.kernel("sgemm + col2im", [=, &pool](const Operands& at) {
    pool.run(ceil_div(patches.batch, share), [&](int64_t task, int thread) {
      const int64_t begin = task * share;
      const int64_t end = std::min(patches.batch, begin + share);
      const bool direct = patches.is_input();
      if (!direct) std::fill(at.out() + begin * image_values, at.out() + end * image_values, 0.0F);
      for_blocks(patches, begin * pixels, end * pixels, [&](int64_t group, int64_t first, int64_t count) {
        const int64_t filter = group * gemm.k;
        float* result = direct ? at.out() + first * gemm.n : scratch.at(at, thread);
        gemm.with_rows(count).run(at.in(0) + first * patches.filters + filter, at.in(1) + filter * gemm.n,
                                  result);
        if (!direct) patches.scatter(result, group, first, count, at.out());
      });
    });
  });
}

/// Threads split the pixels into parts, each with its own copy of the gradient. Where there are too few
/// pixels to pay for those copies, they split the filters as well.
class WeightGradient {
 public:
  WeightGradient(const Patches& patches, int threads, Workspace& workspace)
      : patches_(patches),
        gemm_(Gemm{.m = patches.group_filters(),
                   .n = patches.columns(),
                   .k = max_block,
                   .transpose_a = true,
                   .a_stride = patches.filters}
                  .checked()),
        part_rows_(ceil_div(patches.rows(), part_count(patches.rows(), threads))),
        parts_(ceil_div(patches.rows(), part_rows_)),
        slice_filters_(ceil_div(gemm_.m, threads / parts_)),
        scratch_(patches.add_scratch(workspace, threads)),
        copies_(workspace.add(patches.filters * gemm_.n, parts_ - 1)) {}

  void operator()(ThreadPool& pool, const Operands& at) const {
    pool.run(parts_ * ceil_div(gemm_.m, slice_filters_), [&](int64_t task, int thread) {
      multiply(at, task % parts_, task / parts_ * slice_filters_, scratch_.at(at, thread));
    });
    if (parts_ == 1) return;
    pool.for_ranges(patches_.filters * gemm_.n, grain_for(parts_), [&](int64_t begin, int64_t end) {
      float* total = at.out();
      for (int64_t part = 1; part < parts_; ++part) {
        const float* copy = result_of(at, part);
        for (int64_t i = begin; i < end; ++i) total[i] += copy[i];
      }
    });
  }

 private:
  /// The largest divisor of `threads` that leaves each part a full block.
  static int64_t part_count(int64_t rows, int threads) {
    int64_t parts = std::clamp<int64_t>(rows / max_block, 1, threads);
    while (threads % parts != 0) --parts;
    return parts;
  }

  float* result_of(const Operands& at, int64_t part) const {
    return part == 0 ? at.out() : copies_.at(at, part - 1);
  }

  void multiply(const Operands& at, int64_t part, int64_t first_filter, float* scratch) const {
    const int64_t begin = part * part_rows_;
    const int64_t end = std::min(patches_.rows(), begin + part_rows_);
    Gemm gemm = gemm_.with_rows(std::min(slice_filters_, gemm_.m - first_filter));
    for_blocks(patches_, begin, end, [&](int64_t group, int64_t first, int64_t count) {
      const int64_t filter = group * gemm_.m + first_filter;
      gemm.k = count;
      gemm.accumulate = first > begin;
      gemm.run(at.in(0) + first * patches_.filters + filter,
               patches_.gather(at.in(1), group, first, count, scratch),
               result_of(at, part) + filter * gemm.n);
    });
  }

  Patches patches_;
  Gemm gemm_;
  int64_t part_rows_, parts_, slice_filters_;
  Scratch<float> scratch_, copies_;
};

Kernel weight_gradient(const Patches& patches, ThreadPool& pool) {
  Workspace workspace;
  const WeightGradient gradient(patches, pool.size(), workspace);
  return workspace.kernel("im2col + sgemm", [=, &pool](const Operands& at) { gradient(pool, at); });
}

}  // namespace

std::optional<Kernel> convolution_kernel(const Node& node, const Context& context) {
  ThreadPool& pool = context.pool;
  if (const auto* op = node.op.as<ops::Conv2d>()) return forward({op->geometry}, pool);
  if (const auto* op = node.op.as<ops::Conv2dGradInput>()) return input_gradient({op->geometry}, pool);
  if (const auto* op = node.op.as<ops::Conv2dGradWeight>()) return weight_gradient({op->geometry}, pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::library
