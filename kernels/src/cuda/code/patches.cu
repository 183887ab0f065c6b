#include "cuda/code/patches.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

/// Where one value of a row is, from its window's corner.
struct alignas(8) Tap {
  int16_t down, across;
  int offset;
};

template <DType type>
__device__ void gather_values(const PatchArguments& args) {
  constexpr int width = PatchArguments::width;
  const Window& window = args.window;
  const auto packs = static_cast<int>(args.packs.value());
  const auto rows = static_cast<unsigned>(window.input.h);
  const auto columns = static_cast<unsigned>(window.input.w);
  // [width, packs], so that neighbouring threads read neighbouring taps.
  auto* const taps = static_cast<Tap*>(dynamic_shared_memory());
  for (auto i = static_cast<int>(threadIdx.x); i < packs * width; i += blockDim.x) {
    const int tap = i / args.channels;
    const auto down = static_cast<int>(tap / static_cast<int>(window.kernel.w) * window.dilation.h);
    const auto across = static_cast<int>(tap % static_cast<int>(window.kernel.w) * window.dilation.w);
    // The filling is above every image.
    taps[i % width * packs + i / width] = {
        static_cast<int16_t>(tap < window.kernel.area() ? down : INT16_MIN), static_cast<int16_t>(across),
        static_cast<int>((down * columns + across) * args.channels + i % args.channels)};
  }
  __syncthreads();

  for_each_pack<1>(args.count, [&](int64_t index) {
    const Divisor::Result pack = args.packs.divide(index);
    const Divisor::Result x = args.across.divide(pack.quotient);
    const Divisor::Result y = args.down.divide(x.quotient);
    const auto top = static_cast<int>(y.remainder * window.stride.h - window.padding.h);
    const auto left = static_cast<int>(x.remainder * window.stride.w - window.padding.w);
    const int64_t corner = ((y.quotient * rows + top) * columns + left) * args.channels;
    store(fixed<type>(args.patches), index * width, each<width>([&](int lane) {
            const Tap tap = taps[lane * packs + pack.remainder];
            const bool is_inside = static_cast<unsigned>(top + tap.down) < rows &&
                                   static_cast<unsigned>(left + tap.across) < columns;
            return is_inside ? load(fixed<type>(args.images), corner + tap.offset) : 0;
          }));
  });
}

}  // namespace

PLUMB_RESIDENT_KERNEL(gather_f32_patches, PatchArguments, 256, 4) { gather_values<DType::float32>(args); }
PLUMB_RESIDENT_KERNEL(gather_f16_patches, PatchArguments, 256, 4) { gather_values<DType::float16>(args); }
PLUMB_RESIDENT_KERNEL(gather_bf16_patches, PatchArguments, 256, 4) { gather_values<DType::bfloat16>(args); }
const Packings<PatchArguments> gather_patches{nullptr, nullptr, &gather_f32_patches, &gather_f16_patches,
                                              &gather_bf16_patches};

}  // namespace plumb::cuda
