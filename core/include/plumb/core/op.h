#pragma once

#include <any>
#include <string>
#include <string_view>
#include <vector>

#include "plumb/core/op_rules.h"
#include "plumb/core/tensor.h"

namespace plumb {

/// An operand of a float64 reference. It is stored as a Tensor is for an op whose layout is `as_tensor`, and
/// is row-major for any other. An operand that was left out has no values.
struct Array {
  Array() = default;
  explicit Array(const Shape& sizes) : Array(sizes, sizes.strides()) {}
  Array(const Shape& sizes, const Shape::Index& order)
      : shape(sizes), strides(order), values(sizes.count()) {}

  /// Strides along the axes of `larger`, 0 on those over which it is repeated.
  Shape::Index strides_within(const Shape& larger) const { return shape.strides_within(larger, strides); }
  bool present() const { return !values.empty(); }
  /// Indexed in PyTorch's order.
  template <class... Indices>
  double& operator()(Indices... indices) {
    int axis = 0;
    int64_t offset = 0;
    ((offset += indices * strides[axis++]), ...);
    return values[offset];
  }

  Shape shape;
  Shape::Index strides{};
  std::vector<double> values;
};
using Arrays = std::vector<Array>;

/// What a gradient rule is given. The gradient of an output that the loss does not use is undefined.
struct Backward {
  Tensors inputs;
  Tensors outputs;
  Tensors gradients;
};

/// Holds any op. An op is a plain struct of attributes (see ops/), which does not compile without these:
///
///     static constexpr std::string_view name;
///     Types infer(const Types& inputs) const;                 the shape rule, which throws InputError
///     void reference(Arrays& inputs, Arrays& outputs) const;  naive float64; outputs start as zeros
///     std::string attributes() const;                         each one that the types do not show, as text
///     Rounding rounding() const;
///     Layout layout() const;
///     InputRule input(int index, const Types& inputs) const;  asked only of inputs that are present
///
/// Nodes with the same name, attributes and types share one choice of kernel. These are for where they apply:
///
///     Tensors gradient(const Backward&) const;                for the leading inputs; undefined means none
///     double flops(const Types& inputs, const Types& read_outputs) const;  of its products, done directly
///     bool writes(int input) const;                           inputs that it changes in place
///     static constexpr int private_output;                    laid out as the kernel likes, for its gradient
///     bool runs_along(int input, int axis, const Types& inputs) const;
///         whether values at different places on that axis meet, or change places, though the result keeps
///         the axis. Several ranks refuse an op that runs along the rows. Left out, it is every axis but the
///         first.
class Op {
 public:
  template <class T>
    requires requires { T::name; } && (!std::is_same_v<T, Op>)
  Op(T op) : op_(std::move(op)), rules_(&rules_of<T>) {}  // NOLINT(google-explicit-constructor)

  /// Null when this is another op.
  template <class T>
  const T* as() const {
    return std::any_cast<T>(&op_);
  }

  /// Whether this is one of those ops.
  template <class... Ts>
  bool is() const {
    return (... || (as<Ts>() != nullptr));
  }

  std::string_view name() const { return rules_->name; }
  Types infer(const Types& inputs) const { return rules_->infer(op_, inputs); }
  void reference(Arrays& inputs, Arrays& outputs) const { rules_->reference(op_, inputs, outputs); }
  /// Empty for an op that has no gradient rule.
  Tensors gradient(const Backward& backward) const { return rules_->gradient(op_, backward); }
  double flops(const Types& inputs, const Types& outputs) const {
    return rules_->flops(op_, inputs, outputs);
  }
  std::string attributes() const { return rules_->attributes(op_); }
  /// Such as "matmul{NT}".
  std::string text() const;
  bool writes(int input) const { return rules_->writes(op_, input); }
  Rounding rounding() const { return rules_->rounding(op_); }
  Layout layout() const { return rules_->layout(op_); }
  InputRule input(int index, const Types& inputs) const { return rules_->input(op_, index, inputs); }
  bool runs_along(int input, int axis, const Types& inputs) const {
    return rules_->runs_along(op_, input, axis, inputs);
  }
  /// -1 when every output has a stated meaning.
  int private_output() const { return rules_->private_output; }

 private:
  struct Rules {
    std::string_view name;
    Types (*infer)(const std::any&, const Types&);
    void (*reference)(const std::any&, Arrays&, Arrays&);
    Tensors (*gradient)(const std::any&, const Backward&);
    double (*flops)(const std::any&, const Types&, const Types&);
    std::string (*attributes)(const std::any&);
    bool (*writes)(const std::any&, int);
    Rounding (*rounding)(const std::any&);
    Layout (*layout)(const std::any&);
    InputRule (*input)(const std::any&, int, const Types&);
    bool (*runs_along)(const std::any&, int, int, const Types&);
    int private_output;
  };

  template <class T>
  static constexpr Rules rules_of{
      T::name,
      [](const std::any& op, const Types& inputs) { return std::any_cast<const T&>(op).infer(inputs); },
      [](const std::any& op, Arrays& inputs, Arrays& outputs) {
        std::any_cast<const T&>(op).reference(inputs, outputs);
      },
      []([[maybe_unused]] const std::any& op, [[maybe_unused]] const Backward& backward) -> Tensors {
        if constexpr (requires { &T::gradient; }) return std::any_cast<const T&>(op).gradient(backward);
        return {};
      },
      []([[maybe_unused]] const std::any& op, [[maybe_unused]] const Types& inputs,
         [[maybe_unused]] const Types& outputs) -> double {
        if constexpr (requires { &T::flops; }) return std::any_cast<const T&>(op).flops(inputs, outputs);
        return 0;
      },
      [](const std::any& op) -> std::string { return std::any_cast<const T&>(op).attributes(); },
      []([[maybe_unused]] const std::any& op, [[maybe_unused]] int input) {
        if constexpr (requires { &T::writes; }) return std::any_cast<const T&>(op).writes(input);
        return false;
      },
      [](const std::any& op) -> Rounding { return std::any_cast<const T&>(op).rounding(); },
      [](const std::any& op) -> Layout { return std::any_cast<const T&>(op).layout(); },
      [](const std::any& op, int index, const Types& inputs) -> InputRule {
        return std::any_cast<const T&>(op).input(index, inputs);
      },
      []([[maybe_unused]] const std::any& op, [[maybe_unused]] int input, int axis,
         [[maybe_unused]] const Types& inputs) -> bool {
        if constexpr (requires { &T::runs_along; })
          return std::any_cast<const T&>(op).runs_along(input, axis, inputs);
        return axis > 0;
      },
      [] {
        if constexpr (requires { T::private_output; }) return T::private_output;
        return -1;
      }()};

  std::any op_;
  const Rules* rules_;
};

/// Inside a trace, adds a node; outside, runs the op now on the current device. Pass every input, with an
/// undefined tensor for one left out. A shape error names the op and its operands.
Tensors apply_op(const Op& op, const Tensors& inputs, const CallSite& site = PLUMB_CALLER);

}  // namespace plumb
