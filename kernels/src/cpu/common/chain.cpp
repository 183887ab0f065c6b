#include "cpu/common/chain.h"

#include "cpu/common/strided.h"
#include "fusion.h"
#include "plumb/core/ops/elementwise_definitions.h"

namespace plumb::cpu {
namespace {

using ops::Integer;

/// Calls visit(typed pointer). Emulation has taken care of the 16-bit types.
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
    default:
      return visit(static_cast<float*>(values));
  }
}

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_same_v<To, Integer>) {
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

/// An input, seen as dense numbers of type T in the order of the result.
template <class T>
class ChainInput {
 public:
  ChainInput(const Value& input, const Value& result)
      : dtype_(input.dtype),
        is_one_value_(input.strides_within(result.shape) == Shape::Index{}),
        walk_(result.shape, {result.strides(), input.strides_within(result.shape)}) {}

  bool is_one_value() const { return is_one_value_; }

  /// Positions [begin, end), where they are if that will do, and otherwise in `block`.
  const T* read(void* values, int64_t begin, int64_t end, T* block) const {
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
          std::transform(from, from + length, to, [](From value) { return converted<T>(value); });
        } else {
          for (int64_t i = 0; i < length; ++i) to[i] = converted<T>(from[i * step]);
        }
      });
    });
    return found;
  }

 private:
  DType dtype_;
  bool is_one_value_;
  Strided<2> walk_;
};

template <class T>
class Chain {
 public:
  Chain(const Node& node, Map<T> (*map_of)(int)) : steps_(chain_of(node)), dtype_(node.outputs[0].dtype) {
    for (const Value& input : node.inputs) inputs_.emplace_back(input, node.outputs[0]);
    for (const ChainStep& step : steps_) maps_.push_back(map_of(step.function));
  }

  void run(const Operands& at, int64_t begin, int64_t end) const {
    alignas(64) T blocks[ops::Elementwise::most_inputs][block_size];
    alignas(64) T so_far[block_size];
    const T* values[ops::Elementwise::most_inputs];
    for (int64_t first = begin; first < end; first += block_size) {
      const int64_t count = std::min(block_size, end - first);
      for (size_t i = 0; i < inputs_.size(); ++i) {
        if (first == begin || !inputs_[i].is_one_value())
          values[i] = inputs_[i].read(at.inputs[i], first, first + count, blocks[i]);
      }
      for (size_t i = 0; i < steps_.size(); ++i) {
        const auto operand = [&](int which) -> const T* {
          const int8_t* places = steps_[i].operands;
          const int8_t place = places[places[which] == ChainStep::unused ? 0 : which];
          return place == EpilogueStep::result ? so_far : values[place];
        };
        const bool is_stored = i + 1 == steps_.size() && dtype_ == dtype_of<T>;
        maps_[i](operand(0), operand(1), operand(2), count, is_stored ? at.out<T>() + first : so_far);
      }
      if (dtype_ == dtype_of<T>) continue;
      as_stored(dtype_, at.outputs[0], [&]<class To>(To* y) {
        std::transform(so_far, so_far + count, y + first, [](T value) { return converted<To>(value); });
      });
    }
  }

 private:
  static constexpr int64_t block_size = 4096 / sizeof(T);

  std::vector<ChainStep> steps_;
  DType dtype_;
  std::vector<ChainInput<T>> inputs_;
  std::vector<Map<T>> maps_;
};

Map<Integer> integer_map(int function) {
  Map<Integer> found = nullptr;
  ops::for_each_function<ops::IntegerMath>([&]<class Function>(int index, Function /*value*/) {
    if (index != function) return;
    found = [](const Integer* a, const Integer* b, const Integer* c, int64_t count, Integer* y) {
      for (int64_t i = 0; i < count; ++i)
        y[i] = ops::evaluate<ops::IntegerMath>(Function{}, a[i], b[i], c[i]);
    };
  });
  return found;
}

template <class T>
Kernel in_blocks(const char* name, const Node& node, ThreadPool& pool, Map<T> (*map_of)(int)) {
  return {name, 0,
          [chain = Chain<T>(node, map_of), count = node.outputs[0].shape.count(), &pool](const Operands& at) {
            pool.for_ranges(count, grain_for(1),
                            [&](int64_t begin, int64_t end) { chain.run(at, begin, end); });
          }};
}

}  // namespace

Kernel chain_kernel(const Node& node, ThreadPool& pool, MapOf map_of) {
  return node.op.as<ops::Elementwise>()->is_integer() ? in_blocks("integers", node, pool, integer_map)
                                                      : in_blocks("elementwise", node, pool, map_of);
}

}  // namespace plumb::cpu
