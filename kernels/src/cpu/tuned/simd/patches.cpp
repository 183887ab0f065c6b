#include "cpu/tuned/simd/vector.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// Output pixels of one line that are next to each other.
struct Run {
  /// The offset of the input's line under the window's top row, were that inside the image.
  int64_t top;
  int64_t h, x, pixels, patch;
};

template <class Visit>
PLUMB_INLINE void for_each_run(const Images& images, int64_t first, int64_t pixels, const Visit& visit) {
  const Window& w = images.window;
  for (int64_t done = 0; done < pixels;) {
    const int64_t line = (first + done) / w.output.w;
    const int64_t x = first + done - line * w.output.w;
    const int64_t image = line / w.output.h;
    const int64_t h = (line - image * w.output.h) * w.stride.h - w.padding.h;
    const int64_t count = smaller(pixels - done, w.output.w - x);
    visit(Run{(image * w.input.h + h) * w.input.w * images.pixel, h, x, count, done});
    done += count;
  }
}

/// Calls inside(offset in the images, offset in the patch) or outside(offset in the patch) for each tap of a
/// pixel.
template <class Inside, class Outside>
PLUMB_INLINE void for_each_tap(const Images& images, const Run& run, int64_t x, const Inside& inside,
                               const Outside& outside) {
  const Window& w = images.window;
  int64_t place = 0;
  for (int64_t down = 0; down < w.kernel.h * w.dilation.h; down += w.dilation.h) {
    const bool line_inside = run.h + down >= 0 && run.h + down < w.input.h;
    int64_t column = x * w.stride.w - w.padding.w;
    for (int64_t s = 0; s < w.kernel.w; ++s, column += w.dilation.w, place += images.channels) {
      if (line_inside && column >= 0 && column < w.input.w) {
        inside(run.top + (down * w.input.w + column) * images.pixel, place);
      } else {
        outside(place);
      }
    }
  }
}

/// Rounds up to whole vectors. What is written too much is overwritten by the next copy.
PLUMB_INLINE void copy_generously(const float* from, int64_t count, float* to) {
  for (Full at; at.index < count; at.index = advance(at.index, lanes)) at.store(to, at.load(from));
}

[[gnu::flatten]] void gather_patches(const Images& given, const float* x, int64_t first, int64_t pixels,
                                     float* patches, int64_t patch_row) {
  const Images images = given;
  const Window& w = images.window;
  const int64_t line = w.input.w * images.pixel;
  const int64_t last_safe_end = images.count * w.input.h * line - lanes;
  const int64_t span = w.kernel.w * images.channels;
  const bool taps_adjoin = w.dilation.w == 1 && images.channels == images.pixel;
  const int64_t reach = (w.kernel.h - 1) * w.dilation.h;

  for_each_run(images, first, pixels, [&](const Run& run) {
    const bool lines_inside = taps_adjoin && run.h >= 0 && run.h + reach < w.input.h &&
                              run.top + (reach + 1) * line <= last_safe_end;
    float* patch = patches + run.patch * patch_row;
    for (int64_t out = run.x; out < run.x + run.pixels; ++out, patch += patch_row) {
      const int64_t column = out * w.stride.w - w.padding.w;
      if (lines_inside && column >= 0 && column + w.kernel.w <= w.input.w) {
        const float* corner = x + run.top + column * images.pixel;
        for (int64_t r = 0; r < w.kernel.h; ++r)
          copy_generously(corner + r * w.dilation.h * line, span, patch + r * span);
        continue;
      }
      const auto copy = [&](int64_t from, int64_t to) {
        if (from + images.pixel <= last_safe_end) {
          copy_generously(x + from, images.channels, patch + to);
        } else {
          __builtin_memcpy(patch + to, x + from, images.channels * sizeof(float));
        }
      };
      for_each_tap(images, run, out, copy, [&](int64_t to) {
        for (Full at; at.index < images.channels; at.index = advance(at.index, lanes)) {
          at.store(patch + to, Vector{});
        }
      });
    }
  });
}

[[gnu::flatten]] void add_patches_to(const Images& images, const float* patches, int64_t patch_row,
                                     int64_t first, int64_t pixels, float* dx) {
  for_each_run(images, first, pixels, [&](const Run& run) {
    for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
      const float* patch = patches + (run.patch + pixel) * patch_row;
      const auto add = [&](int64_t to, int64_t from) {
        for_lanes(images.channels, [&](auto at) { at.add_to(dx + to, at.load(patch + from)); });
      };
      for_each_tap(images, run, run.x + pixel, add, [](int64_t) {});
    }
  });
}

}  // namespace

void add_patches(Routines& routines) {
  routines.gather_patches = gather_patches;
  routines.add_patches = add_patches_to;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
