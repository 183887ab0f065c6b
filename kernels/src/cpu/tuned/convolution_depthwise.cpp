#include <span>
#include <utility>

#include "cpu/tuned/depthwise_walk.h"
#include "cpu/tuned/partial_sums.h"
#include "cpu/tuned/staging.h"

// Threads share out the lines of the walked map, which are numbered through the batch.

namespace plumb::cpu::tuned {
namespace {

/// Some lines' part of the gradient, in `sums`. Each strip adds to every tap, so after a run of strips the
/// sums move to `totals`: in float32 they would drift.
template <class T>
void sum_lines(const DepthwiseWalk& walk, const Context& context, const Operands& operands, Range lines,
               std::span<float> sums, std::span<double> totals) {
  constexpr int64_t run_strips = 512;
  std::ranges::fill(sums, 0.0F);
  int64_t added = 0;
  bool has_totals = false;
  for (int64_t index = lines.begin; index < lines.end; ++index) {
    const DepthwiseWalk::Line line = walk.line(index % walk.y_map.h);
    const int64_t channels = line.strips.channels;
    const T* x = operands.in<T>(1) + index / walk.y_map.h * walk.x_map.area() * channels + line.x;
    for (int64_t first = 0; first < line.strips.strip_count; first += run_strips) {
      simd::DepthwiseLine some = line.strips;
      some.strips += first;
      some.strip_count = std::min(run_strips, some.strip_count - first);
      context.simd_for<T>().depthwise_grad_weight(
          some, x, operands.in<T>(0) + index * walk.y_map.w * channels, sums.data() + line.taps);
      added += some.strip_count;
      if (added < run_strips) continue;
      if (!std::exchange(has_totals, true)) std::ranges::fill(totals, 0.0);
      for (size_t i = 0; i < sums.size(); ++i) totals[i] += std::exchange(sums[i], 0.0F);
      added = 0;
    }
  }
  for (size_t i = 0; has_totals && i < sums.size(); ++i) sums[i] = static_cast<float>(totals[i] + sums[i]);
}

template <class T>
Kernel weight_gradient(const ConvGeometry& geometry, const Context& context) {
  const DepthwiseWalk walk(geometry, Direction::grad_weight);
  const int64_t taps = geometry.kernel.area();
  const int64_t lines = geometry.batch * geometry.output.h;
  // Each part has sums of its own to clear and gather, which few pixels do not repay.
  const int64_t parts_each = std::clamp<int64_t>(lines * geometry.output.w / context.threads() / 512, 1,
                                                 ThreadPool::tasks_per_thread);
  const int64_t parts = std::min(lines, context.threads() * parts_each);
  Workspace workspace;
  const PartialSums sums(context, workspace, taps, geometry.channels, parts);
  const int64_t count = taps * geometry.channels;
  const Scratch<double> totals = workspace.add_per_thread<double>(count, context.threads());
  return workspace.kernel("depthwise", [=](const Operands& operands) {
    context.pool.run(parts, [&](int64_t part, int thread) {
      sum_lines<T>(walk, context, operands, part_of(lines, parts, part),
                   std::span(sums.at(operands, part), count), std::span(totals.at(operands, thread), count));
    });
    sums.gather(operands, {0, taps}, operands.out());
  });
}

/// Going forward, or to the input's gradient.
template <class T>
Kernel filter(const Node& node, const ConvGeometry& geometry, Direction direction, const Context& context) {
  const DepthwiseWalk walk(geometry, direction);
  const int64_t channels = geometry.channels;
  const int64_t taps = geometry.kernel.area();
  const int64_t line_values = walk.y_map.w * channels;
  Workspace workspace;
  const Scratch<float> by_taps = workspace.add(taps * channels);
  const int64_t line_count = geometry.batch * walk.y_map.h;
  const int64_t grain = grain_for(line_values);
  const Staging y(context, workspace, node.outputs[0], line_values, ceil_div(line_count, grain));
  const auto filter_lines = [=](const Operands& operands, Range lines, int thread) {
    const float* bias = direction == Direction::forward ? operands.in(2) : nullptr;
    for (int64_t index = lines.begin; index < lines.end; ++index) {
      DepthwiseWalk::Line line = walk.line(index % walk.y_map.h);
      // What follows a buffer is another thread's.
      if (y.is_buffered()) line.strips.next_y = 0;
      const T* image = operands.in<T>(0) + index / walk.y_map.h * walk.x_map.area() * channels;
      context.simd_for<T>().depthwise(line.strips, image + line.x, by_taps.at(operands) + line.taps, bias,
                                      y.place(operands, thread, index * line_values));
      y.finish(node, operands, thread, values_of({index, index + 1}, line_values));
    }
  };
  return workspace.kernel("depthwise", [=](const Operands& operands) {
    context.simd.transpose(operands.in(1), taps, channels, taps, by_taps.at(operands), channels);
    context.pool.for_ranges(line_count, grain, [&](int64_t begin, int64_t end, int thread) {
      filter_lines(operands, {begin, end}, thread);
    });
  });
}

}  // namespace

Kernel depthwise_convolution(const Node& node, const ConvGeometry& geometry, Direction direction,
                             const Context& context) {
  return with_activation_type(node, [&]<class T> {
    return direction == Direction::grad_weight ? weight_gradient<T>(geometry, context)
                                               : filter<T>(node, geometry, direction, context);
  });
}

}  // namespace plumb::cpu::tuned
