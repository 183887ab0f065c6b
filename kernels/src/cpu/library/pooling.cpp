#include "plumb/core/ops/pooling.h"

#include <cmath>

#include "cpu/common/common.h"
#include "cpu/library/kernels.h"
#include "cpu/select.h"

namespace plumb::cpu::library {
namespace {

/// One tap of one window: where its channels start in x and in y.
struct Tap {
  int64_t x, y;
  int32_t number;
  /// No earlier tap of this window is inside the image.
  bool first;
};

/// Calls body(tap) for the taps of one image's windows that miss the padding.
template <class Body>
void for_taps(const PoolGeometry& g, int64_t image, const Body& body) {
  for (int64_t row = 0; row < g.output.h; ++row) {
    const int64_t top = row * g.stride.h - g.padding.h;
    for (int64_t column = 0; column < g.output.w; ++column) {
      const int64_t left = column * g.stride.w - g.padding.w;
      Tap tap{.x = 0,
              .y = ((image * g.output.h + row) * g.output.w + column) * g.channels,
              .number = 0,
              .first = true};
      for (int64_t h = std::max<int64_t>(top, 0); h < std::min(top + g.kernel.h, g.input.h); ++h) {
        for (int64_t w = std::max<int64_t>(left, 0); w < std::min(left + g.kernel.w, g.input.w); ++w) {
          tap.x = ((image * g.input.h + h) * g.input.w + w) * g.channels;
          tap.number = static_cast<int32_t>((h - top) * g.kernel.w + w - left);
          body(tap);
          tap.first = false;
        }
      }
    }
  }
}

/// Zeroes output 0, then calls body(operands, tap). A task takes whole images, since windows may overlap.
template <class Body>
Kernel over_taps(const Node& node, const PoolGeometry& geometry, ThreadPool& pool, Body body) {
  const int64_t image_values = node.outputs[0].shape.count() / geometry.batch;
  const int64_t grain = grain_for(geometry.input.area() * geometry.channels);
  return {"loops", 0, [=, &pool](const Operands& at) {
            pool.for_ranges(geometry.batch, grain, [&](int64_t begin, int64_t end) {
              for (int64_t image = begin; image < end; ++image) {
                std::fill_n(at.out() + image * image_values, image_values, 0.0F);
                for_taps(geometry, image, [&](const Tap& tap) { body(at, tap); });
              }
            });
          }};
}

Kernel max_pool(const Node& node, const PoolGeometry& geometry, ThreadPool& pool) {
  return over_taps(node, geometry, pool, [channels = geometry.channels](const Operands& at, Tap tap) {
    const float* x = at.in(0) + tap.x;
    float* y = at.out(0) + tap.y;
    int32_t* winner = at.out<int32_t>(1) + tap.y;
    if (tap.first) {
      std::copy_n(x, channels, y);
      std::fill_n(winner, channels, tap.number);
      return;
    }
    for (int64_t c = 0; c < channels; ++c) {
      const bool wins = (x[c] > y[c]) != std::isnan(x[c]);  // Never both, so this is an eager "or".
      y[c] = select(wins, x[c], y[c]);
      winner[c] = select(wins, tap.number, winner[c]);
    }
  });
}

Kernel max_pool_gradient(const Node& node, const PoolGeometry& geometry, ThreadPool& pool) {
  return over_taps(node, geometry, pool, [channels = geometry.channels](const Operands& at, Tap tap) {
    const float* dy = at.in(0) + tap.y;
    const int32_t* winner = at.in<int32_t>(1) + tap.y;
    float* dx = at.out() + tap.x;
    for (int64_t c = 0; c < channels; ++c) dx[c] += select(winner[c] == tap.number, dy[c], 0.0F);
  });
}

/// Average pooling and its gradient differ only in which side of a tap they read.
Kernel average(const Node& node, const PoolGeometry& geometry, ThreadPool& pool, int64_t Tap::* from,
               int64_t Tap::* to) {
  const float share = 1 / static_cast<float>(geometry.kernel.area());
  return over_taps(node, geometry, pool, [=, channels = geometry.channels](const Operands& at, Tap tap) {
    const float* source = at.in(0) + tap.*from;
    float* target = at.out() + tap.*to;
    for (int64_t c = 0; c < channels; ++c) target[c] += share * source[c];
  });
}

}  // namespace

std::optional<Kernel> pooling_kernel(const Node& node, const Context& context) {
  ThreadPool& pool = context.pool;
  if (const auto* op = node.op.as<ops::MaxPool>()) return max_pool(node, op->geometry, pool);
  if (const auto* op = node.op.as<ops::MaxPoolGrad>()) return max_pool_gradient(node, op->geometry, pool);
  if (const auto* op = node.op.as<ops::AvgPool>(); op != nullptr && !is_wide_average(node.op))
    return average(node, op->geometry, pool, &Tap::x, &Tap::y);
  if (const auto* op = node.op.as<ops::AvgPoolGrad>())
    return average(node, op->geometry, pool, &Tap::y, &Tap::x);
  return std::nullopt;
}

}  // namespace plumb::cpu::library
