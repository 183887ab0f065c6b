#include "cuda/code/elementwise.h"
#include "cuda/code/prelude.cuh"
#include "plumb/core/ops/noise.h"
#include "plumb/core/random.h"

namespace plumb::cuda {
namespace {

template <int width, DType type>
__device__ void dropout_values(const DropoutArguments& args) {
  const auto key_low = static_cast<uint32_t>(args.key[0]);
  const auto key_high = static_cast<uint32_t>(args.key[1]);
  for_each_pack<width>(args.count, [&](int64_t i) {
    const FetchedEpilogue<width> epilogue = fetch<width>(fixed<type>(args.epilogue), i);
    const Floats<width> x = load<width>(fixed<type>(args.x), i);
    const Floats<width> y = each<width>([&](int lane) {
      const float value = args.relu && x[lane] < 0 ? 0 : x[lane];
      return value * (ops::Dropout::bits(key_low, key_high, i + lane) >= args.threshold ? args.scale : 0);
    });
    store(fixed<type>(args.y), i, with_epilogue(y, fixed<type>(args.epilogue), epilogue));
  });
}

}  // namespace

PLUMB_KERNEL_TYPES(drop_out, DropoutArguments, 256, 4, 4, dropout_values);

PLUMB_KERNEL(draw_noise, NoiseArguments, 256) {
  const auto key_low = static_cast<uint32_t>(args.key[0]);
  const auto key_high = static_cast<uint32_t>(args.key[1]);
  for_each_pack<1>(
      args.count, [&](int64_t i) { store(args.y, i, ops::Noise::value(args.normal, key_low, key_high, i)); });
}

}  // namespace plumb::cuda
