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

/// Whether a line of a window is one run of memory.
PLUMB_INLINE bool taps_adjoin(const Images& images) {
  return images.window.dilation.w == 1 && images.channels == images.pixel;
}

/// Both round up to whole vectors. What is written too much is overwritten by the next, or is past the patch.
template <class T>
PLUMB_INLINE void copy_generously(const T* from, int64_t count, float* to) {
  for (Full at; at.index < count; at.index = advance(at.index, lanes)) at.store(to, at.load(from));
}
PLUMB_INLINE void clear_generously(int64_t count, float* to) {
  for (Full at; at.index < count; at.index = advance(at.index, lanes)) at.store(to, Vector{});
}

/// One line of one window, tap by tap. `line` is that of the image, and `room` the values from it to the end.
template <class T>
PLUMB_INLINE void gather_taps(const Images& images, const T* line, int64_t room, int64_t out, float* to) {
  const Window& w = images.window;
  int64_t column = out * w.stride.w - w.padding.w;
  for (int64_t s = 0; s < w.kernel.w; ++s, column += w.dilation.w, to += images.channels) {
    if (column < 0 || column >= w.input.w) {
      clear_generously(images.channels, to);
    } else if ((column + 1) * images.pixel + lanes + images.pixel <= room) {
      copy_generously(line + column * images.pixel, images.channels, to);
    } else {
      for_lanes(images.channels, [&](auto at) { at.store(to, at.load(line + column * images.pixel)); });
    }
  }
}

/// The same line of many windows that lie inside the image. A first layer's is only a vector or two.
template <class T>
PLUMB_INLINE void gather_spans(const T* from, int64_t step, int64_t span, int64_t pixels, float* to,
                               int64_t patch_row) {
  const auto copy_all = [&](int64_t count) {
    for (; pixels > 0; --pixels, from += step, to += patch_row) {
      Full{}.store(to, Full{}.load(from));
      if (count > lanes) Full{lanes}.store(to, Full{lanes}.load(from));
      if (count > 2 * lanes) copy_generously(from + 2 * lanes, count - 2 * lanes, to + 2 * lanes);
    }
  };
  span <= lanes ? copy_all(lanes) : span <= 2 * lanes ? copy_all(2 * lanes) : copy_all(span);
}

template <class T>
[[gnu::flatten]] void gather_patches(const Images& given, const T* x, int64_t first, int64_t pixels,
                                     float* patches, int64_t patch_row) {
  const Images images = given;
  const Window& w = images.window;
  const int64_t line_values = w.input.w * images.pixel;
  const int64_t span = w.kernel.w * images.channels;
  // The outputs whose windows have no padding to either side.
  const int64_t first_inner = (w.padding.w + w.stride.w - 1) / w.stride.w;
  const int64_t end_inner =
      taps_adjoin(images) ? (w.input.w + w.padding.w - w.kernel.w + w.stride.w) / w.stride.w : 0;

  for_each_run(images, first, pixels, [&](const Run& run) {
    const int64_t end = run.x + run.pixels;
    for (int64_t r = 0, down = 0; r < w.kernel.h; ++r, down += w.dilation.h) {
      const auto place = [&](int64_t out) {
        return patches + (run.patch + out - run.x) * patch_row + r * span;
      };
      if (run.h + down < 0 || run.h + down >= w.input.h) {
        for (int64_t out = run.x; out < end; ++out) clear_generously(span, place(out));
        continue;
      }
      const T* line = x + run.top + down * line_values;
      const int64_t room = images.count * w.input.h * line_values - (line - x);
      const int64_t left = smaller(end, larger(run.x, first_inner));
      const int64_t right = line_values + lanes <= room ? larger(left, smaller(end, end_inner)) : left;
      for (int64_t out = run.x; out < left; ++out) gather_taps(images, line, room, out, place(out));
      if (left < right) {
        gather_spans(line + (left * w.stride.w - w.padding.w) * images.pixel, w.stride.w * images.pixel, span,
                     right - left, place(left), patch_row);
      }
      for (int64_t out = right; out < end; ++out) gather_taps(images, line, room, out, place(out));
    }
  });
}

[[gnu::flatten]] void add_patches_to(const Images& given, const float* patches, int64_t patch_row,
                                     int64_t first, int64_t pixels, float* dx) {
  const Images images = given;
  const Window& w = images.window;
  for_each_run(images, first, pixels, [&](const Run& run) {
    for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
      const int64_t left = (run.x + pixel) * w.stride.w - w.padding.w;
      for (int64_t r = 0, down = 0; r < w.kernel.h; ++r, down += w.dilation.h) {
        if (run.h + down < 0 || run.h + down >= w.input.h) continue;
        const auto add_taps = [&](int64_t s, int64_t taps) {
          const float* from =
              patches + (run.patch + pixel) * patch_row + (r * w.kernel.w + s) * images.channels;
          float* const to = dx + (run.top + (down * w.input.w + left + s * w.dilation.w) * images.pixel);
          for_lanes(taps * images.channels, [&](auto at) { at.add_to(to, at.load(from)); });
        };
        if (taps_adjoin(images)) {
          add_taps(larger(0, -left), smaller(w.kernel.w, w.input.w - left) - larger(0, -left));
          continue;
        }
        for (int64_t s = 0, column = left; s < w.kernel.w; ++s, column += w.dilation.w) {
          if (column >= 0 && column < w.input.w) add_taps(s, 1);
        }
      }
    }
  });
}

}  // namespace

void add_patches(Routines& routines) {
  routines.gather_patches = gather_patches;
  routines.bfloats.gather_patches = gather_patches;
  routines.add_patches = add_patches_to;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
