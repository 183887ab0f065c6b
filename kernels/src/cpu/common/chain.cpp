#include "cpu/common/chain.h"

#include "cpu/common/strided.h"
#include "fusion.h"
#include "plumb/core/half.h"
#include "plumb/core/ops/elementwise_definitions.h"

namespace plumb::cpu {
namespace {

using ops::Integer;

/// Calls visit(typed pointer). Emulation has taken care of float16.
template <class Visit>
void as_stored(DType dtype, void* values, const Visit& visit) {
  switch (dtype) {
    case DType::boolean:
      return visit(static_cast<bool*>(values));
    case DType::uint8:
      return visit(static_cast<uint8_t*>(values));
    case DType::int32:
      return visit(static_cast<int32_t*>(values));
    case DType::int64:
      return visit(static_cast<int64_t*>(values));
    case DType::bfloat16:
      return visit(static_cast<BFloat16*>(values));
    default:
      return visit(static_cast<float*>(values));
  }
}

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_same_v<From, BFloat16>) {
    return converted<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return BFloat16(converted<float>(value));
  } else if constexpr (std::is_same_v<To, Integer>) {
    return Integer::of(value);
  } else if constexpr (std::is_same_v<From, Integer>) {
    return static_cast<To>(value.value);
  } else if constexpr (std::is_same_v<From, bool>) {
    // Through a byte, which GCC vectorises.
    return static_cast<To>(std::bit_cast<uint8_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void convert_run(const From* from, int64_t count, To* to, const Conversions& conversions) {
  if constexpr (std::is_same_v<From, BFloat16> && std::is_same_v<To, float>) {
    conversions.widen(from, count, to);
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, BFloat16>) {
    conversions.narrow(from, count, to);
  } else {
    std::transform(from, from + count, to, [](From value) { return converted<To>(value); });
  }
}

/// An input, seen as dense numbers of type T in the order of the result.
template <class T>
class ChainInput {
 public:
  ChainInput(const Value& input, const Value& result)
      : dtype_(input.dtype), walk_(result.shape, {result.strides(), input.strides_within(result.shape)}) {
    const auto repeats_along = [&](int axis) { return walk_.joined_axis(axis).strides[1] == 0; };
    if (walk_.rank() <= 1 && repeats_along(0)) {
      stretch_ = walk_.count();
    } else if (walk_.rank() > 1 && repeats_along(1)) {
      period_ = walk_.joined_axis(0).size;
      stretch_ = period_ * walk_.joined_axis(1).size;
    }
  }

  /// As a bias is repeated for each row, and a gate for each pixel of its image.
  int64_t period() const { return period_; }
  /// Whether the block that starts at `begin` has the values of the one that started `size` earlier.
  bool repeats(int64_t begin, int64_t size, int64_t end) const {
    return stretch_ > 0 && size % period_ == 0 && (begin - size) / stretch_ == (end - 1) / stretch_;
  }

  /// Positions [begin, end), where they are if that will do, and otherwise in `block`.
  const T* read(void* values, int64_t begin, int64_t end, T* block, const Conversions& conversions) const {
    const T* found = block;
    const int64_t step = walk_.steps()[1];
    as_stored(dtype_, values, [&]<class From>(const From* first) {
      walk_.for_runs(begin, end, [&](const auto& offsets, int64_t length) {
        const From* from = first + offsets[1];
        T* to = block + (offsets[0] - begin);
        if constexpr (std::is_same_v<From, T>) {
          if (step == 1 && length == end - begin) return void(found = from);
        }
        if (step == 0) {
          std::fill_n(to, length, converted<T>(*from));
        } else if (step == 1) {
          convert_run(from, length, to, conversions);
        } else {
          for (int64_t i = 0; i < length; ++i) to[i] = converted<T>(from[i * step]);
        }
      });
    });
    return found;
  }

 private:
  DType dtype_;
  Strided<2> walk_;
  /// Within each stretch of positions, if there are such, its values come round after each period.
  int64_t period_ = 1, stretch_ = 0;
};

template <class T>
class Chain {
 public:
  /// The steps' operands are the node's inputs, but in an InnerChain input 0 stands for the values given.
  Chain(const Node& node, const Epilogue& steps, Map<T> (*map_of)(int), const Conversions& conversions,
        bool is_inner = false)
      : steps_(chain_of(steps)),
        dtype_(node.outputs[0].dtype),
        conversions_(conversions),
        is_inner_(is_inner) {
    for (ChainStep& step : steps_) {
      maps_.push_back(map_of(step.function));
      for (int8_t& operand : step.operands) {
        if (operand < 0) continue;
        const int8_t place = operand;
        operand = static_cast<int8_t>(std::ranges::find(places_, place) - places_.begin());
        if (operand < std::ssize(places_)) continue;
        places_.push_back(place);
        inputs_.emplace_back(is_given(place) ? node.outputs[0] : node.inputs[place], node.outputs[0]);
      }
    }
    for (size_t place = 0; is_inner && place < node.inputs.size(); ++place) {
      const Value& input = node.inputs[place];
      if (input.dtype == dtype_ && input.lies_as(node.outputs[0]) && streams_.size() + 1 < MapAhead::count)
        streams_.push_back(place);
    }
    for (const ChainInput<T>& input : inputs_) {
      if (input.period() > 1 && input.period() <= most_block / 2)
        block_size_ = most_block / input.period() * input.period();
    }
  }

  /// `given` and `results` are for position `begin` on. Without the latter, they go to output 0, in its type.
  void operator()(const Operands& at, int64_t begin, int64_t end, const T* given = nullptr,
                  T* results = nullptr) const {
    if (results == nullptr && dtype_ == dtype_of<T>) results = at.out<T>() + begin;
    alignas(64) T blocks[most_inputs][most_block];
    alignas(64) T so_far[most_block];
    const T* values[most_inputs];
    for (int64_t first = begin; first < end; first += block_size_) {
      const int64_t count = std::min(block_size_, end - first);
      for (size_t i = 0; i < inputs_.size(); ++i) {
        if (is_given(places_[i])) {
          values[i] = given + (first - begin);
        } else if (first == begin || !inputs_[i].repeats(first, block_size_, first + count)) {
          values[i] = inputs_[i].read(at.inputs[places_[i]], first, first + count, blocks[i], conversions_);
        }
      }
      // An inner chain works in cache, and so can fetch the range that its caller makes next.
      const MapAhead ahead = is_inner_ ? streams_from(at, first + end - begin) : MapAhead{};
      for (size_t i = 0; i < steps_.size(); ++i) {
        const auto operand = [&](int which) -> const T* {
          const int8_t* places = steps_[i].operands;
          const int8_t place = places[places[which] == ChainStep::unused ? 0 : which];
          return place == EpilogueStep::result ? so_far : values[place];
        };
        const bool is_last = i + 1 == steps_.size();
        maps_[i](operand(0), operand(1), operand(2), count,
                 is_last && results != nullptr ? results + (first - begin) : so_far,
                 is_last && is_inner_ ? &ahead : nullptr);
      }
      if (results != nullptr) continue;
      as_stored(dtype_, at.outputs[0],
                [&]<class To>(To* y) { convert_run(so_far, count, y + first, conversions_); });
    }
  }

 private:
  /// An epilogue has the result besides.
  static constexpr int most_inputs = ops::Elementwise::most_inputs + 1;
  static constexpr int64_t most_block = 4096 / sizeof(T);

  bool is_given(int place) const { return is_inner_ && place == 0; }

  MapAhead streams_from(const Operands& at, int64_t position) const {
    MapAhead ahead{};
    std::ranges::fill(ahead.addresses,
                      reinterpret_cast<uintptr_t>(at.outputs[0]) + position * size_of(dtype_));
    for (size_t i = 0; i < streams_.size(); ++i)
      ahead.addresses[i] = reinterpret_cast<uintptr_t>(at.inputs[streams_[i]]) + position * size_of(dtype_);
    return ahead;
  }

  /// Their operands are places in `inputs_`, whose own places in the node are `places_`.
  std::vector<ChainStep> steps_;
  DType dtype_;
  Conversions conversions_;
  bool is_inner_;
  int64_t block_size_ = most_block;
  std::vector<ChainInput<T>> inputs_;
  std::vector<int8_t> places_;
  /// The places of some inputs that lie as the output does, to be prefetched with it.
  std::vector<size_t> streams_;
  std::vector<Map<T>> maps_;
};

Map<Integer> integer_map(int function) {
  Map<Integer> found = nullptr;
  ops::for_each_function<ops::IntegerMath>([&]<class Function>(int index, Function /*value*/) {
    if (index != function) return;
    found = [](const Integer* a, const Integer* b, const Integer* c, int64_t count, Integer* y,
               const MapAhead* /*ahead*/) {
      for (int64_t i = 0; i < count; ++i)
        y[i] = ops::evaluate<ops::IntegerMath>(Function{}, a[i], b[i], c[i]);
    };
  });
  return found;
}

template <class T>
Kernel in_blocks(const char* name, const Node& node, ThreadPool& pool, Map<T> (*map_of)(int),
                 const Conversions& conversions) {
  Kernel kernel{name, 0,
                [chain = Chain<T>(node, steps_of(node), map_of, conversions),
                 count = node.outputs[0].shape.count(), &pool](const Operands& at) {
                  pool.for_ranges(count, grain_for(1),
                                  [&](int64_t begin, int64_t end) { chain(at, begin, end); });
                }};
  for (int input = 0; input < std::ssize(node.inputs); ++input) kernel.in_place.push_back({input});
  return kernel;
}

}  // namespace

Kernel chain_kernel(const Node& node, ThreadPool& pool, MapOf map_of, const Conversions& conversions) {
  return node.op.as<ops::Elementwise>()->is_integer()
             ? in_blocks("integers", node, pool, integer_map, conversions)
             : in_blocks("elementwise", node, pool, map_of, conversions);
}

InnerChain inner_chain(const Node& node, Epilogue steps, MapOf map_of, const Conversions& conversions) {
  std::ranges::replace(steps[0].operands, EpilogueStep::result, 0);
  return Chain<float>(node, steps, map_of, conversions, /*is_inner=*/true);
}

}  // namespace plumb::cpu
