#include "cpu/tuned/simd/vector.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// The pixels of one output line that one tap joins to pixels inside the input, as offsets.
struct Stretch {
  int64_t x, y, tap, pixels, x_step;
};

/// Calls visit(at, stretch) for every vector of channels. A line of the output stays in cache over its taps.
template <class Visit>
PLUMB_INLINE void for_each_stretch(const Images& images, const Visit& visit) {
  const Window& w = images.window;
  const int64_t channels = images.channels;
  for (int64_t line = 0; line < w.output.h; ++line) {
    for (int64_t r = 0; r < w.kernel.h; ++r) {
      const int64_t h = line * w.stride.h - w.padding.h + r * w.dilation.h;
      for (int64_t s = 0; s < w.kernel.w && h >= 0 && h < w.input.h; ++s) {
        const int64_t left = s * w.dilation.w - w.padding.w;
        const int64_t first = larger(0, (w.stride.w - 1 - left) / w.stride.w);
        const int64_t end = smaller(w.output.w, (w.input.w - left + w.stride.w - 1) / w.stride.w);
        const Stretch stretch{(h * w.input.w + left + first * w.stride.w) * channels,
                              (line * w.output.w + first) * channels, (r * w.kernel.w + s) * channels,
                              end - first, w.stride.w * channels};
        for_lanes(channels, [&](auto at) { visit(at, stretch); });
      }
    }
  }
}

/// Calls visit(x's offset, y's offset) for each of a stretch's pixels.
template <class Visit>
PLUMB_INLINE void for_each_pixel(Stretch stretch, int64_t channels, const Visit& visit) {
  for (; stretch.pixels > 0; --stretch.pixels, stretch.x += stretch.x_step, stretch.y += channels)
    visit(stretch.x, stretch.y);
}

[[gnu::flatten]] void depthwise(const Images& images, const float* x, const float* taps, float* y) {
  for_each_stretch(images, [&](auto at, const Stretch& stretch) {
    const auto weight = at.load(taps + stretch.tap);
    for_each_pixel(stretch, images.channels,
                   [&](int64_t in, int64_t out) { at.add_to(y + out, at.load(x + in) * weight); });
  });
}

[[gnu::flatten]] void depthwise_grad_input(const Images& images, const float* dy, const float* taps,
                                           float* dx) {
  for_each_stretch(images, [&](auto at, const Stretch& stretch) {
    const auto weight = at.load(taps + stretch.tap);
    for_each_pixel(stretch, images.channels,
                   [&](int64_t in, int64_t out) { at.add_to(dx + in, at.load(dy + out) * weight); });
  });
}

[[gnu::flatten]] void depthwise_grad_weight(const Images& images, const float* dy, const float* x,
                                            float* dtaps) {
  for_each_stretch(images, [&](auto at, const Stretch& stretch) {
    for (int64_t done = 0; done < stretch.pixels; done += 4 * run_terms) {
      const Stretch run{stretch.x + done * stretch.x_step, stretch.y + done * images.channels, stretch.tap,
                        smaller(4 * run_terms, stretch.pixels - done), stretch.x_step};
      auto sum = at.splat(0.0F);
      for_each_pixel(run, images.channels,
                     [&](int64_t in, int64_t out) { sum += at.load(dy + out) * at.load(x + in); });
      at.add_to(dtaps + stretch.tap, sum);
    }
  });
}

}  // namespace

void add_depthwise(Routines& routines) {
  routines.depthwise = depthwise;
  routines.depthwise_grad_input = depthwise_grad_input;
  routines.depthwise_grad_weight = depthwise_grad_weight;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
