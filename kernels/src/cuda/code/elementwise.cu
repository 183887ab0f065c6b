#include "cuda/code/elementwise.h"
#include "cuda/code/prelude.cuh"
#include "plumb/core/ops/noise.h"
#include "plumb/core/random.h"

namespace plumb::cuda {
namespace {

template <int width>
__device__ Floats<width> evaluate(ops::Unary::Kind kind, const Floats<width>& x) {
  switch (kind) {
    case ops::Unary::relu:
      return each<width>([&](int lane) { return x[lane] < 0 ? 0 : x[lane]; });
    case ops::Unary::tanh:
      return each<width>([&](int lane) { return tanhf(x[lane]); });
    case ops::Unary::sigmoid:
      return each<width>([&](int lane) { return 1 / (1 + expf(-x[lane])); });
    case ops::Unary::exp:
      return each<width>([&](int lane) { return expf(x[lane]); });
    case ops::Unary::log:
      return each<width>([&](int lane) { return logf(x[lane]); });
    case ops::Unary::sqrt:
      return each<width>([&](int lane) { return sqrtf(x[lane]); });
    case ops::Unary::softplus:
      return each<width>([&](int lane) { return fmaxf(x[lane], 0) + log1pf(expf(-fabsf(x[lane]))); });
    case ops::Unary::erf:
      return each<width>([&](int lane) { return erff(x[lane]); });
    case ops::Unary::sin:
      return each<width>([&](int lane) { return sinf(x[lane]); });
    case ops::Unary::cos:
      return each<width>([&](int lane) { return cosf(x[lane]); });
    case ops::Unary::negate:
      break;
  }
  return each<width>([&](int lane) { return -x[lane]; });
}

template <int width>
__device__ Floats<width> evaluate(ops::Binary::Kind kind, const Floats<width>& a, const Floats<width>& b) {
  switch (kind) {
    case ops::Binary::add:
      return each<width>([&](int lane) { return a[lane] + b[lane]; });
    case ops::Binary::subtract:
      return each<width>([&](int lane) { return a[lane] - b[lane]; });
    case ops::Binary::multiply:
      return each<width>([&](int lane) { return a[lane] * b[lane]; });
    case ops::Binary::divide:
      return each<width>([&](int lane) { return a[lane] / b[lane]; });
    case ops::Binary::relu_grad:
      return each<width>([&](int lane) { return b[lane] <= 0 ? 0 : a[lane]; });
    case ops::Binary::tanh_grad:
      return each<width>([&](int lane) { return a[lane] * (1 - b[lane] * b[lane]); });
    case ops::Binary::power:
      return each<width>([&](int lane) { return powf(a[lane], b[lane]); });
    case ops::Binary::greater:
      return each<width>([&](int lane) { return a[lane] > b[lane] ? 1.0F : 0.0F; });
    case ops::Binary::at_least:
      return each<width>([&](int lane) { return a[lane] >= b[lane] ? 1.0F : 0.0F; });
    case ops::Binary::sigmoid_grad:
      break;
  }
  return each<width>([&](int lane) { return a[lane] * b[lane] * (1 - b[lane]); });
}

template <int width, DType type>
__device__ void unary_values(const UnaryArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    store(fixed<type>(args.y), i, evaluate(args.kind, load<width>(fixed<type>(args.x), i)));
  });
}

/// An operand that may be broadcast. Making one starts the load.
template <int width>
class Spread {
 public:
  __device__ Spread(const Buffer& buffer, const Walk& walk, int64_t position)
      : buffer_(buffer), repeated_(walk.axes[0].stride == 0) {
    const int64_t offset = walk.offset(position);
    fetched_ = repeated_ ? Fetched<width>{fetch<1>(buffer, offset)[0]} : fetch<width>(buffer, offset);
  }

  __device__ Floats<width> values() const {
    const Floats<width> wide = widen(buffer_, fetched_);
    return each<width>([&](int lane) { return repeated_ ? wide[0] : wide[lane]; });
  }

 private:
  Buffer buffer_;
  bool repeated_;
  Fetched<width> fetched_;
};

template <int width, DType type>
__device__ void binary_values(const BinaryArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    const Spread<width> a(fixed<type>(args.a), args.a_walk, i);
    const Spread<width> b(fixed<type>(args.b), args.b_walk, i);
    const FetchedFinish<width> finish = fetch<width>(fixed<type>(args.finish), i);
    store(fixed<type>(args.y), i,
          finished(evaluate(args.kind, a.values(), b.values()), fixed<type>(args.finish), finish));
  });
}

template <int width, DType type>
__device__ void dropout_values(const DropoutArguments& args) {
  const auto key_low = static_cast<uint32_t>(args.key[0]);
  const auto key_high = static_cast<uint32_t>(args.key[1]);
  for_each_pack<width>(args.count, [&](int64_t i) {
    const FetchedFinish<width> finish = fetch<width>(fixed<type>(args.finish), i);
    const Floats<width> x = load<width>(fixed<type>(args.x), i);
    const Floats<width> y = each<width>([&](int lane) {
      const float value = args.relu && x[lane] < 0 ? 0 : x[lane];
      return value * (ops::Dropout::bits(key_low, key_high, i + lane) >= args.threshold ? args.scale : 0);
    });
    store(fixed<type>(args.y), i, finished(y, fixed<type>(args.finish), finish));
  });
}

}  // namespace

PLUMB_KERNEL_TYPES(map_unary, UnaryArguments, 256, 4, 4, unary_values);
PLUMB_KERNEL_TYPES(map_binary, BinaryArguments, 256, 4, 4, binary_values);
PLUMB_KERNEL_TYPES(drop_out, DropoutArguments, 256, 4, 4, dropout_values);

PLUMB_KERNEL(add_integers, BinaryArguments, 256) {
  for_each_pack<1>(args.count, [&](int64_t i) {
    static_cast<uint64_t*>(args.y.data)[i] =
        static_cast<const uint64_t*>(args.a.data)[args.a_walk.offset(i)] +
        static_cast<const uint64_t*>(args.b.data)[args.b_walk.offset(i)];
  });
}

PLUMB_KERNEL(convert_integers, ConvertArguments, 256) {
  for_each_pack<1>(args.count, [&](int64_t i) {
    const int64_t value = args.x.type == DType::int64 ? static_cast<const int64_t*>(args.x.data)[i]
                                                      : static_cast<const int32_t*>(args.x.data)[i];
    if (args.y.type == DType::int64) {
      static_cast<int64_t*>(args.y.data)[i] = value;
    } else {
      static_cast<float*>(args.y.data)[i] = static_cast<float>(value);
    }
  });
}

PLUMB_KERNEL(draw_noise, NoiseArguments, 256) {
  const auto key_low = static_cast<uint32_t>(args.key[0]);
  const auto key_high = static_cast<uint32_t>(args.key[1]);
  for_each_pack<1>(
      args.count, [&](int64_t i) { store(args.y, i, ops::Noise::value(args.normal, key_low, key_high, i)); });
}

}  // namespace plumb::cuda
