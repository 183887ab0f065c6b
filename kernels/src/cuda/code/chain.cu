#include "cuda/code/chain.h"
#include "cuda/code/elements.cuh"
#include "cuda/code/prelude.cuh"
#include "plumb/core/ops/elementwise_definitions.h"

namespace plumb::cuda {
namespace {

__device__ inline int64_t load_integer(const Buffer& buffer, int64_t index) {
  if (buffer.type == DType::int64) return static_cast<const int64_t*>(buffer.data)[index];
  if (buffer.type == DType::int32) return static_cast<const int32_t*>(buffer.data)[index];
  return static_cast<const uint8_t*>(buffer.data)[index];
}

/// One operand of a step. Making it starts the load, so that a step's loads overlap.
template <int width, DType type>
class StepOperand {
 public:
  __device__ StepOperand(const ChainArguments& args, int place, int64_t position)
      : is_input_(place >= 0), input_(args.inputs[is_input_ ? place : 0]) {
    if (!is_input_) return;
    const Buffer& buffer = input_.buffer;
    const int64_t offset = input_.walk.offset(position);
    if (type == DType::none && !holds_floats(buffer)) {
      fetched_ = each<width>([&](int lane) {
        return std::bit_cast<uint32_t>(
            static_cast<float>(load_integer(buffer, offset + (is_repeated() ? 0 : lane))));
      });
    } else {
      fetched_ = is_repeated() ? Fetched<width>{fetch<1>(buffer, offset)[0]}
                               : fetch<width>(fixed<type>(buffer), offset);
    }
  }

  __device__ Floats<width> values(const Floats<width>& so_far) const {
    if (!is_input_) return so_far;
    if (!is_repeated()) return widen(fixed<type>(input_.buffer), fetched_);
    const float value = widen(input_.buffer, Fetched<1>{fetched_[0]})[0];
    return each<width>([&](int /*lane*/) { return value; });
  }

 private:
  __device__ bool is_repeated() const { return input_.walk.axes[0].stride == 0; }

  bool is_input_;
  /// Never null: that would hide from the compiler which memory the arguments and the values are in.
  const ChainArguments::Input& input_;
  Fetched<width> fetched_{};
};

template <class Math, class T, int width>
__device__ inline Pack<T, width> take_step(int function, const Pack<T, width>& a, const Pack<T, width>& b,
                                           const Pack<T, width>& c) {
  Pack<T, width> y = a;
  ops::for_each_function<Math>([&](int index, auto value) {
    if (index == function)
      y = each<width>([&](int lane) { return ops::evaluate<Math>(value, a[lane], b[lane], c[lane]); });
  });
  return y;
}

template <int width, DType type>
__device__ void chain_values(const ChainArguments& args) {
  for_each_pack<width>(args.count, [&](int64_t i) {
    Floats<width> y{};
#pragma unroll 1
    for (int index = 0; index < args.step_count; ++index) {
      const ChainStep& step = args.steps[index];
      const StepOperand<width, type> a(args, step.operands[0], i);
      const StepOperand<width, type> b(args, step.operands[1], i);
      const StepOperand<width, type> c(args, step.operands[2], i);
      y = take_step<ops::StandardMath<float>>(step.function, a.values(y), b.values(y), c.values(y));
    }
    if (type == DType::none && args.y.type == DType::boolean) {
      pack_at<bool, width>(args.y.data, i) = convert<bool>(y);
    } else {
      store(fixed<type>(args.y), i, y);
    }
  });
}

}  // namespace

PLUMB_KERNEL_TYPES(map_floats, ChainArguments, 256, 4, 4, chain_values);

PLUMB_KERNEL(map_integers, ChainArguments, 256) {
  using ops::Integer;
  const ChainStep& step = args.steps[0];
  for_each_pack<1>(args.count, [&](int64_t i) {
    const auto operand = [&](int place) -> Pack<Integer, 1> {
      if (place < 0) return {0};
      const Buffer& buffer = args.inputs[place].buffer;
      const int64_t offset = args.inputs[place].walk.offset(i);
      return {holds_floats(buffer) ? Integer::of(load(buffer, offset)) : load_integer(buffer, offset)};
    };
    const int64_t y = take_step<ops::IntegerMath>(step.function, operand(step.operands[0]),
                                                  operand(step.operands[1]), operand(step.operands[2]))[0]
                          .value;
    if (args.y.type == DType::int64) {
      static_cast<int64_t*>(args.y.data)[i] = y;
    } else if (args.y.type == DType::int32) {
      static_cast<int32_t*>(args.y.data)[i] = static_cast<int32_t>(y);
    } else {
      static_cast<uint8_t*>(args.y.data)[i] = static_cast<uint8_t>(y);
    }
  });
}

}  // namespace plumb::cuda
