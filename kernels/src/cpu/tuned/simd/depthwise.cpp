#include "cpu/tuned/simd/vector.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

/// Calls visit(value of x, pixel, tap) for each pair that meets in a column whose bit is set. Each value is
/// loaded once.
template <int pixels, int taps, class T, class Place, class Visit>
PLUMB_INLINE void for_each_meeting(uint32_t columns, const T* x, Place at, int64_t x_step,
                                   const Visit& visit) {
  // Hidden, or each bit would be tested ahead of the loops and kept on the stack.
  const uint32_t inside = advance(columns, 0);
  unrolled<pixels + taps - 1>([&](auto column) PLUMB_INLINE_LAMBDA {
    if ((inside >> column & 1) != 0) [[likely]] {
      const auto value = at.load(x);
      unrolled<taps>([&](auto tap) PLUMB_INLINE_LAMBDA {
        if constexpr (column >= tap && column - tap < pixels) visit(value, column - tap, tap);
      });
    }
    at.index = advance(at.index, x_step);
  });
}

/// Calls visit<taps>(run, its columns, place of its x, offset of its row of taps) down the rows that the line
/// meets.
template <int taps = TapRun::most_taps, class Place, class Visit>
PLUMB_INLINE void down_rows(const DepthwiseLine& line, const TapRun& run, uint32_t columns, Place x,
                            const Visit& visit) {
  if constexpr (taps > 1) {
    if (run.count < taps) return down_rows<taps - 1>(line, run, columns, x, visit);
  }
  for (int64_t row = 0; row < line.rows; ++row, x.index += line.x_row)
    visit.template operator()<taps>(run, columns, x, row * line.tap_row);
}

template <class Place, class Visit>
PLUMB_INLINE void for_each_run(const DepthwiseLine& line, const PixelStrip& strip, Place at,
                               const Visit& visit) {
  for (const TapRun* run = line.runs + strip.first_run; run < line.runs + strip.end_run; ++run) {
    const int64_t begin = larger(run->begin - strip.column, 0);
    const int64_t end = smaller(run->end - strip.column, PixelStrip::most_pixels + TapRun::most_taps);
    if (begin < end)
      down_rows(line, *run, (1U << end) - (1U << begin), Place{at.index + strip.x + run->x}, visit);
  }
}

template <int count, Intent intent, class T>
PLUMB_INLINE void prefetch_values(const T* array, int64_t first) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; i += 64 / sizeof(T)) prefetch<intent>(array, first + i);
}

/// Each vector of channels fetches its share of the next line. The processor does not follow the strips'
/// jumps by itself.
template <int pixels, Intent of_y, int width, class X, class Y>
PLUMB_INLINE void prefetch_next_line(const DepthwiseLine& line, const PixelStrip& strip, const X* x,
                                     const Y* y, At<width> at) {
  const int64_t share = strip.earlier_pixels * line.channels + at.index * pixels;
  prefetch_values<pixels * width, of_y>(y, line.next_y + share);
  for (int64_t piece = 0; piece < line.x_share; ++piece)
    prefetch_values<pixels * width, Intent::read>(
        x, line.next_x + share * line.x_share + piece * pixels * width);
}

template <int pixels, class T>
[[gnu::noinline]] void filter_strip(const DepthwiseLine& line, const PixelStrip& strip, const T* x,
                                    const float* weights, const float* bias, float* y) {
  for_lanes(line.channels, [&](auto at) PLUMB_INLINE_LAMBDA {
    using V = decltype(at.load(x));
    prefetch_next_line<pixels, Intent::write>(line, strip, x, y, at);
    const V start = bias != nullptr ? at.load(bias) : V{};
    V sums[pixels];
    unrolled<pixels>([&](int pixel) PLUMB_INLINE_LAMBDA { sums[pixel] = start; });
    for_each_run(
        line, strip, at,
        [&]<int taps>(const TapRun& run, uint32_t columns, auto from, int64_t row) PLUMB_INLINE_LAMBDA {
          V factors[taps];
          unrolled<taps>([&](int tap)
                             PLUMB_INLINE_LAMBDA { factors[tap] = at.load(weights + row + run.taps[tap]); });
          for_each_meeting<pixels, taps>(columns, x, from, line.x_step,
                                         [&](V value, int pixel, int tap)
                                             PLUMB_INLINE_LAMBDA { sums[pixel] += value * factors[tap]; });
        });
    at.index += strip.y;
    unrolled<pixels>([&, count = strip.pixels, step = line.y_step](int pixel) PLUMB_INLINE_LAMBDA {
      if (pixel < count) at.store(y, sums[pixel]);
      at.index = advance(at.index, step);
    });
  });
}

/// A strip is whole here: were a missing pixel's gradient taken as 0, an infinity in x would make it NaN.
template <int pixels, class T>
[[gnu::noinline]] void correlate_strip(const DepthwiseLine& line, const PixelStrip& strip, const T* x,
                                       const T* dy, float* dweights) {
  for_lanes(line.channels, [&](auto at) PLUMB_INLINE_LAMBDA {
    using V = decltype(at.load(x));
    prefetch_next_line<pixels, Intent::read>(line, strip, x, dy, at);
    V gradients[pixels];
    unrolled<pixels>([&](int pixel) PLUMB_INLINE_LAMBDA {
      gradients[pixel] = at.load(dy + strip.y + pixel * line.y_step);
    });
    for_each_run(
        line, strip, at,
        [&]<int taps>(const TapRun& run, uint32_t columns, auto from, int64_t row) PLUMB_INLINE_LAMBDA {
          V sums[taps]{};
          for_each_meeting<pixels, taps>(columns, x, from, line.x_step,
                                         [&](V value, int pixel, int tap)
                                             PLUMB_INLINE_LAMBDA { sums[tap] += value * gradients[pixel]; });
          unrolled<taps>([&](int tap)
                             PLUMB_INLINE_LAMBDA { at.add_to(dweights + row + run.taps[tap], sums[tap]); });
        });
  });
}

template <class T>
void depthwise(const DepthwiseLine& line, const T* x, const float* taps, const float* bias, float* y) {
  static_assert(PixelStrip::most_pixels == 8);
  for (const PixelStrip* strip = line.strips; strip < line.strips + line.strip_count; ++strip)
    (strip->pixels > 4 ? filter_strip<8, T> : filter_strip<4, T>)(line, *strip, x, taps, bias, y);
}

template <class T>
void depthwise_grad_weight(const DepthwiseLine& line, const T* x, const T* dy, float* dtaps) {
  for (const PixelStrip* strip = line.strips; strip < line.strips + line.strip_count; ++strip) {
    const auto correlate = strip->pixels == 8   ? correlate_strip<8, T>
                           : strip->pixels == 4 ? correlate_strip<4, T>
                           : strip->pixels == 2 ? correlate_strip<2, T>
                                                : correlate_strip<1, T>;
    correlate(line, *strip, x, dy, dtaps);
  }
}

}  // namespace

void add_depthwise(Routines& routines) {
  routines.depthwise = depthwise;
  routines.bfloats.depthwise = depthwise;
  routines.depthwise_grad_weight = depthwise_grad_weight;
  routines.bfloats.depthwise_grad_weight = depthwise_grad_weight;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
