#include "cpu/emulation.h"

#include "cpu/common/strided.h"
#include "plumb/core/half.h"
#include "plumb/core/ops/recurrent.h"
#include "workspace.h"

namespace plumb::cpu {
namespace {

/// To the nearest value with a 10-bit mantissa, ties away from zero, as a GPU's conversion does.
float round_to_tf32(float value) {
  return std::isnan(value) ? value
                           : std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU);
}

template <class From, class To>
void convert_plainly(const From* from, int64_t count, To* to) {
  std::transform(from, from + count, to, [](float value) { return To(value); });
}

/// The path's own loop, where it has one.
template <class From, class To>
auto loop_for(const Conversions& conversions) {
  if constexpr (std::is_same_v<From, BFloat16> && std::is_same_v<To, float>) {
    return conversions.widen;
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, BFloat16>) {
    return conversions.narrow;
  } else {
    return convert_plainly<From, To>;
  }
}

void round_run_to_tf32(const float* from, int64_t count, float* to) {
  std::transform(from, from + count, to, [](float value) { return round_to_tf32(value); });
}

template <class Visit>
void with_floating_type(DType dtype, const Visit& visit) {
  if (dtype == DType::float16) return visit(Float16{});
  if (dtype == DType::bfloat16) return visit(BFloat16{});
  visit(float{});
}

void convert(const void* from, DType from_type, void* to, DType to_type, int64_t count, ThreadPool& pool,
             const Conversions& conversions) {
  with_floating_type(from_type, [&]<class From>(From /*type*/) {
    with_floating_type(to_type, [&]<class To>(To /*type*/) {
      pool.for_ranges(count, grain_for(1), [&](int64_t begin, int64_t end) {
        loop_for<From, To>(conversions)(static_cast<const From*>(from) + begin, end - begin,
                                        static_cast<To*>(to) + begin);
      });
    });
  });
}

/// The leading inputs that a product multiplies, as against those it adds.
size_t factor_count(const Node& node) {
  return node.op.is<ops::Recurrent, ops::RecurrentGrad>() ? size_t{ops::Recurrence::bias_ih} : 2;
}

Shape without_repeats(const Value& value) {
  Shape shape = value.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (value.strides()[axis] == 0) shape = shape.with(axis, 1);
  }
  return shape;
}

int64_t span_of(const Value& value) {
  int64_t span = 1;
  for (int axis = 0; axis < value.shape.rank(); ++axis)
    span += (value.shape[axis] - 1) * value.strides()[axis];
  return span;
}

/// An operand's float32 stand-in. The default is for an operand that needs none.
class Copy {
 public:
  Copy() = default;
  /// For a view, it spans the values from the first to the last, of which only the view's own are filled.
  Copy(const Value& value, Workspace& workspace, const Conversions& conversions)
      : dtype_(value.dtype),
        conversions_(conversions),
        walk_(Strided<1>(without_repeats(value), {value.strides()})),
        values_(workspace.add(round_up(span_of(value), aligned_floats))) {}

  /// These two return the address that the kernel is to use.
  void* reserve(void* own, const Operands& at) const { return walk_ ? values_.at(at) : own; }
  void* fill(const void* own, const Operands& at, ThreadPool& pool) const {
    float* const wide = walk_ ? values_.at(at) : nullptr;
    if (is_half(dtype_)) {
      with_floating_type(dtype_, [&]<class T>(T /*type*/) {
        map(static_cast<const T*>(own), wide, pool, loop_for<T, float>(conversions_));
      });
    } else {
      map(static_cast<const float*>(own), wide, pool, round_run_to_tf32);
    }
    return reserve(const_cast<void*>(own), at);
  }

  void write_back(void* own, const Operands& at, ThreadPool& pool) const {
    if (!is_half(dtype_)) return;
    with_floating_type(dtype_, [&]<class T>(T /*type*/) {
      map(values_.at(at), static_cast<T*>(own), pool, loop_for<float, T>(conversions_));
    });
  }

 private:
  static constexpr int64_t aligned_floats = Memory::alignment / sizeof(float);

  template <class From, class To>
  void map(const From* from, To* to, ThreadPool& pool, void (*loop)(const From*, int64_t, To*)) const {
    if (!walk_) return;
    const int64_t step = walk_->steps()[0];
    pool.for_ranges(walk_->count(), grain_for(1), [&](int64_t begin, int64_t end) {
      walk_->for_runs(begin, end, [&](const auto& offsets, int64_t length) {
        const int64_t first = offsets[0];
        if (step == 1) {
          loop(from + first, length, to + first);
        } else {
          for (int64_t i = 0; i < length; ++i) loop(from + first + i * step, 1, to + first + i * step);
        }
      });
    });
  }

  DType dtype_ = DType::none;
  Conversions conversions_{};
  std::optional<Strided<1>> walk_;
  Scratch<float> values_;
};

class Emulation {
 public:
  Emulation(const Node& node, const Node& taken, const Kernel& inner, ThreadPool& pool,
            const Conversions& conversions)
      : node_(node), inner_(inner), pool_(pool) {
    const auto copy_of = [&](const Value& value, const Value& as_taken, bool rounded = false) {
      return value.dtype != as_taken.dtype || rounded ? Copy(value, workspace_, conversions) : Copy();
    };
    for (size_t i = 0; i < node.inputs.size(); ++i)
      inputs_.push_back(copy_of(node.inputs[i], taken.inputs[i], node.tf32 && i < factor_count(node)));
    for (size_t i = 0; i < node.outputs.size(); ++i)
      outputs_.push_back(copy_of(node.outputs[i], taken.outputs[i]));
    // Last, so that its threads' parts end this workspace too.
    inner_workspace_ = workspace_.add<std::byte>(static_cast<int64_t>(inner.workspace_bytes));
    operands_.inputs.resize(inputs_.size());
    operands_.outputs.resize(outputs_.size());
  }

  size_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Operands& at) {
    for (size_t i = 0; i < inputs_.size(); ++i)
      operands_.inputs[i] = inputs_[i].fill(at.inputs[i], at, pool_);
    for (size_t i = 0; i < outputs_.size(); ++i)
      operands_.outputs[i] = outputs_[i].reserve(at.outputs[i], at);
    operands_.workspace = inner_workspace_.at(at);
    operands_.thread_parts = at.thread_parts;
    operands_.thread_stride = at.thread_stride;
    inner_.enqueue(operands_);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!node_.outputs[i].unread) outputs_[i].write_back(at.outputs[i], at, pool_);
    }
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (node_.writes(i)) inputs_[i].write_back(at.inputs[i], at, pool_);
    }
  }

 private:
  Node node_;
  Kernel inner_;
  ThreadPool& pool_;
  Workspace workspace_;
  std::vector<Copy> inputs_, outputs_;
  Scratch<std::byte> inner_workspace_;
  /// A member, so that a run allocates nothing.
  Operands operands_;
};

/// Pointers to those operands of a node, which may be const.
template <class SomeNode>
auto values_among(SomeNode& node, const NarrowOperands& some) {
  std::vector<decltype(node.inputs.data())> values;
  values.reserve(node.inputs.size() + node.outputs.size());
  for (const int input : some.inputs) values.push_back(&node.inputs[input]);
  for (const int output : some.outputs) {
    values.push_back(&node.outputs[output]);
    for (int input = node.own_inputs(); output == 0 && input < std::ssize(node.inputs); ++input)
      values.push_back(&node.inputs[input]);
  }
  return values;
}

}  // namespace

Conversions plain_conversions() { return {.widen = convert_plainly, .narrow = convert_plainly}; }

bool needs_emulation(const Node& node) {
  return node.tf32 || node.uses(DType::float16) || node.uses(DType::bfloat16);
}

NarrowOperands NarrowOperands::if_alike(const Node& node) const {
  const auto is_narrow = [](const Value* value) {
    return !value->present() || value->dtype == DType::bfloat16;
  };
  return std::ranges::all_of(values_among(node, *this), is_narrow) ? *this : NarrowOperands{};
}

Node in_float32(Node node, const NarrowOperands& kept) {
  std::vector<Value*> narrow = values_among(node, kept);
  std::erase_if(narrow, [](const Value* value) { return value->dtype != DType::bfloat16; });
  const auto widen = [](Value& value) { value.dtype = widened(value).dtype; };
  std::ranges::for_each(node.inputs, widen);
  std::ranges::for_each(node.outputs, widen);
  for (Value* value : narrow) value->dtype = DType::bfloat16;
  node.tf32 = false;
  return node;
}

Kernel emulated(const Node& node, const Node& taken, const Kernel& kernel, ThreadPool& pool,
                const Conversions& conversions) {
  if (!node.tf32 && std::ranges::equal(node.inputs, taken.inputs, {}, &Value::dtype, &Value::dtype) &&
      std::ranges::equal(node.outputs, taken.outputs, {}, &Value::dtype, &Value::dtype))
    return kernel;
  const Emulation emulation(node, taken, kernel, pool, conversions);
  return {.name = kernel.name + (needs_emulation(taken) ? "" : ", widened"),
          .workspace_bytes = emulation.workspace_bytes(),
          .enqueue = emulation,
          .thread_parts = kernel.thread_parts};
}

Kernel cast_kernel(const Node& node, ThreadPool& pool, const Conversions& conversions) {
  return {"cast", 0, [from = node.inputs, to = node.outputs, &pool, conversions](const Operands& at) {
            for (size_t i = 0; i < from.size(); ++i)
              convert(at.inputs[i], from[i].dtype, at.outputs[i], to[i].dtype, from[i].shape.count(), pool,
                      conversions);
          }};
}

}  // namespace plumb::cpu
