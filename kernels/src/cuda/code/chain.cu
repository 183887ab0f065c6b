#include "cuda/code/chain.h"
#include "cuda/code/elements.cuh"
#include "cuda/code/functions.cuh"

#ifdef __CUDACC__
#define PLUMB_INLINED_ON_GPU __device__ __forceinline__
#else
#define PLUMB_INLINED_ON_GPU [[gnu::noinline]]
#endif

namespace plumb::cuda {
namespace {

/// Room for all that define_functions() lists.
constexpr int most_functions = 80;

__device__ inline int64_t load_integer(const Buffer& buffer, int64_t index) {
  if (buffer.type == DType::int64) return static_cast<const int64_t*>(buffer.data)[index];
  if (buffer.type == DType::int32) return static_cast<const int32_t*>(buffer.data)[index];
  return static_cast<const uint8_t*>(buffer.data)[index];
}

/// The packs that a thread takes through the chain together, which share the cost of decoding its steps.
template <int width, int packs>
struct Positions {
  template <class Body>
  __device__ static void for_each(const Body& body) {
#pragma unroll
    for (int pack = 0; pack < packs; ++pack) body(pack);
  }

  __device__ bool has(int pack) const { return first + pack * chain_threads * width < count; }
  /// One past the end stands for the first, so that its loads need no test.
  __device__ int64_t operator[](int pack) const {
    return first + (has(pack) ? pack * chain_threads * width : 0);
  }

  int64_t first, count;
};

/// One operand of a step. Making it starts the loads, so that a step's loads overlap.
template <int width, int packs>
class StepOperand {
 public:
  using Values = Floats<width * packs>;
  using At = Positions<width, packs>;

  __device__ StepOperand(const ChainArguments& args, int place, const At& positions)
      : place_(place), input_(args.inputs[place >= 0 ? place : 0]) {
    if (place < 0) return;
    const Buffer& buffer = input_.buffer;
    const Walk& walk = input_.walk;
    int64_t offsets[packs];
    if (walk.rank == 1) {
      At::for_each([&](int pack) { offsets[pack] = positions[pack] * walk.axes[0].stride; });
    } else {
      At::for_each([&](int pack) { offsets[pack] = walk.offset(positions[pack]); });
    }
    if (!holds_floats(buffer)) {
      At::for_each([&](int pack) {
        fetched_[pack] = each<width>([&](int lane) {
          return std::bit_cast<uint32_t>(
              static_cast<float>(load_integer(buffer, offsets[pack] + (is_repeated() ? 0 : lane))));
        });
      });
    } else if (is_repeated()) {
      At::for_each([&](int pack) { fetched_[pack][0] = fetch<1>(buffer, offsets[pack])[0]; });
    } else if (buffer.type == DType::float32) {
      At::for_each(
          [&](int pack) { fetched_[pack] = fetch<width>(fixed<DType::float32>(buffer), offsets[pack]); });
    } else {
      At::for_each(
          [&](int pack) { fetched_[pack] = fetch<width>(fixed<DType::float16>(buffer), offsets[pack]); });
    }
  }

  __device__ Values values(const Values& so_far) const {
    if (place_ < 0) return so_far;
    const auto widened = [&](const Buffer& buffer) {
      return each<width * packs>([&](int i) { return widen(buffer, fetched_[i / width])[i % width]; });
    };
    const Buffer& buffer = input_.buffer;
    if (is_repeated()) {
      const Floats<packs> single =
          each<packs>([&](int pack) { return widen(buffer, Fetched<1>{fetched_[pack][0]})[0]; });
      return each<width * packs>([&](int i) { return single[i / width]; });
    }
    if (buffer.type == DType::bfloat16) return widened(fixed<DType::bfloat16>(buffer));
    if (buffer.type == DType::float16) return widened(fixed<DType::float16>(buffer));
    return widened(fixed<DType::float32>(buffer));
  }

 private:
  __device__ bool is_repeated() const { return input_.walk.axes[0].stride == 0; }

  int place_;
  /// Never null: that would hide from the compiler which memory the arguments and the values are in.
  const ChainArguments::Input& input_;
  Fetched<width> fetched_[packs];
};

/// Sets y to a function of the operands, if that is among the `count` from `first` on.
template <class Math, class T, int width>
PLUMB_INLINED_ON_GPU void apply_function(int function, int first, int count, const Pack<T, width>& a,
                                         const Pack<T, width>& b, const Pack<T, width>& c,
                                         Pack<T, width>& y) {
  ops::for_each_function<Math>([&](int index, auto value) {
    if (index >= first && index < first + count && index == function)
      y = each<width>([&](int lane) { return ops::evaluate<Math>(value, a[lane], b[lane], c[lane]); });
  });
}

/// Testing for each function in turn would take longer than most of them, so their range is halved first.
/// Each halving doubles what nvcc has to look at.
template <int first = 0, int count = most_functions, int width>
__device__ __forceinline__ void take_step(int function, const Floats<width>& a, const Floats<width>& b,
                                          const Floats<width>& c, Floats<width>& y) {
  if constexpr (count % 2 != 0) {
    apply_function<GpuMath>(function, first, count, a, b, c, y);
  } else if (function < first + count / 2) {
    take_step<first, count / 2>(function, a, b, c, y);
  } else {
    take_step<first + count / 2, count / 2>(function, a, b, c, y);
  }
}

template <int width, int packs>
__device__ __forceinline__ void chain_values(const ChainArguments& args) {
  using Operand = StepOperand<width, packs>;
  const Positions<width, packs> positions{(int64_t{blockIdx.x} * packs * chain_threads + threadIdx.x) * width,
                                          args.count};
  if (!positions.has(0)) return;
  Floats<width * packs> y{};
#pragma unroll 1
  for (int index = 0; index < args.step_count; ++index) {
    const ChainStep& step = args.steps[index];
    const Operand a(args, step.operands[0], positions);
    const Operand b(args, step.operands[1], positions);
    const Operand c(args, step.operands[2], positions);
    const Floats<width * packs> second = b.values(y);
    const Floats<width * packs> third = c.values(y);
    y = a.values(y);
    take_step(step.function, y, second, third, y);
  }
  positions.for_each([&](int pack) {
    if (!positions.has(pack)) return;
    const Floats<width> values = each<width>([&](int lane) { return y[pack * width + lane]; });
    if (args.y.type == DType::boolean) {
      pack_at<bool, width>(args.y.data, positions[pack]) = convert<bool>(values);
    } else {
      store(args.y, positions[pack], values);
    }
  });
}

}  // namespace

PLUMB_KERNEL(map_floats_singly, ChainArguments, chain_threads) { chain_values<1, 4>(args); }
PLUMB_KERNEL(map_floats_in_fours, ChainArguments, chain_threads) { chain_values<4, 1>(args); }
PLUMB_RESIDENT_KERNEL(map_floats_in_sixteens, ChainArguments, chain_threads, 3) { chain_values<4, 4>(args); }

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
    Pack<Integer, 1> result{0};
    apply_function<ops::IntegerMath>(step.function, 0, most_functions, operand(step.operands[0]),
                                     operand(step.operands[1]), operand(step.operands[2]), result);
    const int64_t y = result[0].value;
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
