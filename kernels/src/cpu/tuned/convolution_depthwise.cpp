#include <span>
#include <utility>

#include "cpu/tuned/convolution.h"
#include "cpu/tuned/partial_sums.h"

namespace plumb::cpu::tuned {
namespace {

simd::Images images_of(const ConvGeometry& geometry) {
  return {geometry, 1, geometry.channels, geometry.channels};
}

/// Some images' part of the gradient, in `sums`. Each line adds to every tap, so after a run of lines the
/// sums move to `totals`: in float32 they would drift.
void sum_images(const ConvGeometry& geometry, const Context& context, const Operands& operands, Range images,
                std::span<float> sums, std::span<double> totals) {
  constexpr int64_t run_lines = 1024;
  std::ranges::fill(sums, 0.0F);
  std::ranges::fill(totals, 0.0);
  int64_t lines = 0;
  for (int64_t image = images.begin; image < images.end; ++image) {
    for (int64_t first = 0; first < geometry.output.h; first += run_lines) {
      simd::Images band = images_of(geometry);
      band.window.output.h = std::min(run_lines, geometry.output.h - first);
      band.window.padding.h -= first * geometry.stride.h;
      context.simd.depthwise_grad_weight(
          band, operands.in(0) + (image * geometry.output.h + first) * geometry.output.w * geometry.channels,
          operands.in(1) + image * geometry.input.area() * geometry.channels, sums.data());
      lines += band.window.output.h;
      if (lines < run_lines) continue;
      for (size_t i = 0; i < sums.size(); ++i) totals[i] += std::exchange(sums[i], 0.0F);
      lines = 0;
    }
  }
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = static_cast<float>(totals[i] + sums[i]);
}

Kernel weight_gradient(const ConvGeometry& geometry, const Context& context) {
  const int64_t taps = geometry.kernel.area();
  const int64_t parts = std::min(geometry.batch, int64_t{context.threads()} * ThreadPool::tasks_per_thread);
  Workspace workspace;
  const PartialSums sums(context, workspace, taps, geometry.channels, parts);
  const int64_t count = taps * geometry.channels;
  const Scratch<double> totals = workspace.add<double>(count, context.threads());
  return {"depthwise", workspace.bytes(), [=](const Operands& operands) {
            context.pool.run(parts, [&](int64_t part, int thread) {
              sum_images(geometry, context, operands, part_of(geometry.batch, parts, part),
                         std::span(sums.at(operands, part), count),
                         std::span(totals.at(operands, thread), count));
            });
            sums.gather(operands, {0, taps}, operands.out());
          }};
}

}  // namespace

Kernel depthwise_convolution(const Node& node, const ConvGeometry& geometry, Direction direction,
                             const Context& context) {
  if (direction == Direction::grad_weight) return weight_gradient(geometry, context);
  const bool forward = direction == Direction::forward;
  const int64_t channels = geometry.channels;
  const int64_t taps = geometry.kernel.area();
  const int64_t source_values = (forward ? geometry.input : geometry.output).area() * channels;
  const int64_t values = (forward ? geometry.output : geometry.input).area() * channels;
  Workspace workspace;
  const Scratch<float> by_taps = workspace.add(taps * channels);
  return {"depthwise", workspace.bytes(), [=](const Operands& operands) {
            context.simd.transpose(operands.in(1), taps, channels, taps, by_taps.at(operands), channels);
            context.pool.for_ranges(geometry.batch, grain_for(values), [&](int64_t begin, int64_t end) {
              for (int64_t image = begin; image < end; ++image) {
                float* const result = operands.out() + image * values;
                if (forward && operands.in(2) != nullptr) {
                  context.simd.move_rows({operands.in(2), 0}, {result, channels}, values / channels, channels,
                                         false);
                } else {
                  std::fill_n(result, values, 0.0F);
                }
                (forward ? context.simd.depthwise : context.simd.depthwise_grad_input)(
                    images_of(geometry), operands.in(0) + image * source_values, by_taps.at(operands),
                    result);
                apply_epilogue(node, context, operands, {image * values, (image + 1) * values});
              }
            });
          }};
}

}  // namespace plumb::cpu::tuned
