#include "cuda/code/depthwise.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

/// Negative where the tap has no source.
__device__ inline int source_of(const TapWalk& walk, int result, int tap) {
  const int spaced = result * walk.step + walk.first + tap * walk.tap_step;
  const auto source = static_cast<int>(static_cast<uint32_t>(spaced) * walk.inverse_spacing >> 32);
  return spaced >= 0 && source < walk.sources && source * walk.spacing == spaced ? source : -1;
}

template <int width, DType type>
__device__ void convolve_values(const DepthwiseArguments& args) {
  constexpr int pixels = DepthwiseArguments::pixels;
  const auto& [down, across, images, channels, lanes, strips] = args.sizes;
  const Buffer source = fixed<type>(args.source);
  const auto strip = static_cast<int>(lanes * width);
  const auto first_channel = static_cast<int>(blockIdx.x % strips * strip);
  const int taps = down.taps * across.taps;
  // [taps, strip]
  auto* const filters = static_cast<float*>(dynamic_shared_memory());
  for (auto i = static_cast<int>(threadIdx.x); i < taps * strip; i += depthwise_threads) {
    const int channel = first_channel + i % strip;
    filters[i] = channel < channels ? load(fixed<type>(args.weight), channel * taps + i / strip) : 0;
  }
  __syncthreads();

  const auto in_strip = static_cast<int>(threadIdx.x % lanes * width);
  const int channel = first_channel + in_strip;
  const int runs = (across.results + pixels - 1) / pixels;
  const auto item = static_cast<int>((blockIdx.x / strips * depthwise_threads + threadIdx.x) / lanes);
  const int row = item / runs;
  if (channel >= channels || row >= images * down.results) return;
  const int first = item % runs * pixels;
  const int image = row / down.results;

  Floats<width> sums[pixels]{};
  for (int r = 0; r < down.taps; ++r) {
    const int source_row = source_of(down, row % down.results, r);
    if (source_row < 0) continue;
    const int start = (image * down.sources + source_row) * across.sources * channels + channel;
    for (int s = 0; s < across.taps; ++s) {
      Fetched<width> fetched[pixels];
#pragma unroll
      for (int k = 0; k < pixels; ++k) {
        const int column = source_of(across, first + k, s);
        fetched[k] = column >= 0 ? fetch<width>(source, start + column * channels) : Fetched<width>{};
      }
      const Floats<width> weights = pack_at<float, width>(filters, (r * across.taps + s) * strip + in_strip);
#pragma unroll
      for (int k = 0; k < pixels; ++k) {
        const Floats<width> values = widen(source, fetched[k]);
        sums[k] = each<width>([&](int lane) { return fmaf(values[lane], weights[lane], sums[k][lane]); });
      }
    }
  }

  const Floats<width> bias = load_or<width>(fixed<type>(args.bias), channel, 0);
#pragma unroll
  for (int k = 0; k < pixels; ++k) {
    if (first + k >= across.results) break;
    const int index = (row * across.results + first + k) * channels + channel;
    sums[k] += bias;
    store(fixed<type>(args.result), index, with_epilogue(sums[k], fixed<type>(args.epilogue), index));
  }
}

/// Neighbouring threads take the taps of one strip, so most of their loads are served by the cache.
template <int width, DType type>
__device__ void correlate_values(const DepthwiseGradArguments& args) {
  constexpr int batch = 4;
  const auto& [down, across, images, channels, lanes, strips] = args.sizes;
  const Buffer dy = fixed<type>(args.dy);
  const Buffer x = fixed<type>(args.x);
  const auto taps = static_cast<unsigned>(down.taps * across.taps);
  const auto item = static_cast<unsigned>(thread_in_grid()) / lanes;
  const auto tap = static_cast<int>(item % taps);
  const auto channel = static_cast<int>((item / taps % strips * lanes + threadIdx.x % lanes) * width);
  const auto part = static_cast<int>(item / taps / strips);
  if (channel >= channels || part >= args.parts) return;

  Floats<width> totals{};
  Floats<width> sums{};
  const int end = std::min((part + 1) * args.part_rows, images * down.results);
  for (int row = part * args.part_rows; row < end; ++row) {
    const int source_row = source_of(down, row % down.results, tap / across.taps);
    if (source_row < 0) continue;
    const int in_x = (row / down.results * down.sources + source_row) * across.sources * channels + channel;
    const int in_dy = row * across.results * channels + channel;
    for (int first = 0; first < across.results; first += batch) {
      if (first % 64 == 0) add_leaving_remainder(totals, sums);
      Fetched<width> of_dy[batch]{};
      Fetched<width> of_x[batch]{};
#pragma unroll
      for (int k = 0; k < batch; ++k) {
        const int column = source_of(across, first + k, tap % across.taps);
        if (column < 0 || first + k >= across.results) continue;
        of_dy[k] = fetch<width>(dy, in_dy + (first + k) * channels);
        of_x[k] = fetch<width>(x, in_x + column * channels);
      }
#pragma unroll
      for (int k = 0; k < batch; ++k) {
        const Floats<width> a = widen(dy, of_dy[k]);
        const Floats<width> b = widen(x, of_x[k]);
        sums = each<width>([&](int lane) { return fmaf(a[lane], b[lane], sums[lane]); });
      }
    }
  }
  totals += sums;
#pragma unroll
  for (int lane = 0; lane < width; ++lane)
    args.partials[(int64_t{part} * channels + channel + lane) * taps + tap] = totals[lane];
}

}  // namespace

PLUMB_KERNEL_TYPES(convolve_channels, DepthwiseArguments, depthwise_threads, 3, 2, convolve_values);
PLUMB_KERNEL_TYPES(correlate_channels, DepthwiseGradArguments, depthwise_threads, 3, 3, correlate_values);

}  // namespace plumb::cuda
