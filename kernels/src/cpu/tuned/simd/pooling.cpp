#include "cpu/tuned/simd/vector.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// The part of one window that is inside its image.
struct Clipped {
  PLUMB_INLINE Clipped(const Images& images, int64_t y, int64_t x) {
    const Window& w = images.window;
    const int64_t top = y * w.stride.h - w.padding.h;
    const int64_t left = x * w.stride.w - w.padding.w;
    const int64_t r = larger(0, -top);
    const int64_t s = larger(0, -left);
    rows = smaller(w.kernel.h, w.input.h - top) - r;
    columns = smaller(w.kernel.w, w.input.w - left) - s;
    offset = ((top + r) * w.input.w + left + s) * images.pixel;
    first_tap = static_cast<int32_t>(r * w.kernel.w + s);
  }

  /// Calls visit(offset in the image, tap number). Windows of 2 x 2 are common enough to have their loops
  /// unrolled.
  template <class Visit>
  PLUMB_INLINE void for_each_tap(const Images& images, const Visit& visit) const {
    const auto tap = [&](int64_t r, int64_t s) PLUMB_INLINE_LAMBDA {
      visit(offset + (r * images.window.input.w + s) * images.pixel,
            first_tap + static_cast<int32_t>(r * images.window.kernel.w + s));
    };
    if (rows == 2 && columns == 2) [[likely]]
      return unrolled<4>([&](int index) PLUMB_INLINE_LAMBDA { tap(index / 2, index % 2); });
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t s = 0; s < columns; ++s) tap(r, s);
    }
  }

  int64_t rows, columns, offset;
  int32_t first_tap;
};

/// Calls visit(at, window, the image's offset, the output pixel's offset) over lines of the output.
template <class Visit>
PLUMB_INLINE void for_each_output(const Images& images, int64_t begin, int64_t end, const Visit& visit) {
  const Window& w = images.window;
  for (int64_t line = begin; line < end; ++line) {
    const int64_t image = line / w.output.h;
    for (int64_t x = 0; x < w.output.w; ++x) {
      const Clipped window(images, line - image * w.output.h, x);
      for_lanes(images.channels, [&](auto at) {
        visit(at, window, image * w.input.h * w.input.w * images.pixel,
              (line * w.output.w + x) * images.pixel);
      });
    }
  }
}

PLUMB_INLINE float share_of(const Window& w) { return 1 / static_cast<float>(w.kernel.h * w.kernel.w); }

template <class T>
[[gnu::flatten]] void max_pool(const Images& given, const T* x, int64_t begin, int64_t end, T* y,
                               int32_t* winners) {
  const Images images = given;
  for_each_output(images, begin, end, [&](auto at, const Clipped& window, int64_t image, int64_t pixel) {
    auto best = at.splat(-__builtin_inff());
    auto winner = at.splat(window.first_tap);
    window.for_each_tap(images, [&](int64_t offset, int32_t tap) {
      const auto value = at.load(x + image + offset);
      const auto wins = (value > best) | (value != value);  // NOLINT(misc-redundant-expression): true of NaN
      best = wins < 0 ? value : best;
      winner = wins < 0 ? at.splat(tap) : winner;
    });
    at.store(y + pixel, best);
    if (winners != nullptr) at.store(winners + pixel, winner);
  });
}

template <class T>
[[gnu::flatten]] void avg_pool(const Images& given, const T* x, int64_t begin, int64_t end, T* y) {
  const Images images = given;
  const float share = share_of(images.window);
  for_each_output(images, begin, end, [&](auto at, const Clipped& window, int64_t image, int64_t pixel) {
    auto sum = at.splat(0.0F);
    window.for_each_tap(images, [&](int64_t offset, int32_t) { sum += at.load(x + image + offset); });
    at.store(y + pixel, sum * share);
  });
}

template <bool accumulate>
[[gnu::flatten]] void spread(const Images& given, const float* dy, const int32_t* winners, float* dx) {
  const Images images = given;
  const float share = share_of(images.window);
  for_each_output(
      images, 0, images.window.output.h, [&](auto at, const Clipped& window, int64_t, int64_t pixel) {
        const auto put = [&](int64_t offset, auto value) {
          accumulate ? at.add_to(dx + offset, value) : at.store(dx + offset, value);
        };
        const auto gradient = at.load(dy + pixel);
        if (winners == nullptr)
          return window.for_each_tap(images, [&](int64_t offset, int32_t) { put(offset, gradient * share); });
        const auto winner = at.load(winners + pixel);
        window.for_each_tap(images, [&](int64_t offset, int32_t tap) {
          put(offset, winner == tap ? gradient : at.splat(0.0F));
        });
      });
}

void unpool(const Images& images, const float* dy, const int32_t* winners, float* dx) {
  const Window& w = images.window;
  const int64_t line = w.input.w * images.pixel;
  if (w.stride.h != w.kernel.h || w.stride.w != w.kernel.w) {
    fill_zeros(dx, w.input.h * line);
    spread<true>(images, dy, winners, dx);
    return;
  }
  // The windows tile the image, all but a margin at the right and the bottom.
  spread<false>(images, dy, winners, dx);
  const int64_t height = smaller(w.input.h, w.output.h * w.kernel.h - w.padding.h);
  const int64_t width = smaller(w.input.w, w.output.w * w.kernel.w - w.padding.w) * images.pixel;
  for (int64_t h = 0; h < height && width < line; ++h) fill_zeros(dx + h * line + width, line - width);
  fill_zeros(dx + height * line, (w.input.h - height) * line);
}

}  // namespace

void add_pooling(Routines& routines) {
  routines.max_pool = max_pool;
  routines.bfloats.max_pool = max_pool;
  routines.avg_pool = avg_pool;
  routines.bfloats.avg_pool = avg_pool;
  routines.unpool = unpool;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
