#pragma once

#include <any>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plumb/core/tensor.h"

namespace plumb {

/// An operand of a float64 reference, in memory order. An operand that was left out has no values.
struct Array {
  Array() = default;
  explicit Array(const Shape& sizes) : shape(sizes), strides(sizes.strides()), values(sizes.count()) {}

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

/// An int64 input whose values must lie in [0, limit).
struct IndexInput {
  /// Throws InputError, naming the first value that does not.
  void check(std::string_view op, const Shape& shape, const int64_t* values) const;

  int input;
  int64_t limit;
  std::string_view meaning;
};

/// Holds any op. An op is a plain struct of attributes (see ops/) with these members:
///
///     static constexpr std::string_view name;
///     Types infer(const Types& inputs) const;                 the shape rule, which throws InputError
///     void reference(Arrays& inputs, Arrays& outputs) const;  naive float64; outputs start as zeros
///
/// and, where they apply:
///
///     Tensors gradient(const Backward&) const;                for the leading inputs; undefined means none
///     double flops(const Types& inputs, const Types& read_outputs) const;  of its products, done directly
///     std::string attributes() const;                         for the text dump
///     bool writes(int input) const;                           inputs that it changes in place
///     std::optional<IndexInput> indices(const Types& inputs) const;
///     static constexpr int private_output;                    laid out as the kernel likes, for its gradient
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
  bool writes(int input) const { return rules_->writes(op_, input); }
  std::optional<IndexInput> indices(const Types& inputs) const { return rules_->indices(op_, inputs); }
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
    std::optional<IndexInput> (*indices)(const std::any&, const Types&);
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
      []([[maybe_unused]] const std::any& op) -> std::string {
        if constexpr (requires { &T::attributes; }) return std::any_cast<const T&>(op).attributes();
        return {};
      },
      []([[maybe_unused]] const std::any& op, [[maybe_unused]] int input) {
        if constexpr (requires { &T::writes; }) return std::any_cast<const T&>(op).writes(input);
        return false;
      },
      []([[maybe_unused]] const std::any& op,
         [[maybe_unused]] const Types& inputs) -> std::optional<IndexInput> {
        if constexpr (requires { &T::indices; }) return std::any_cast<const T&>(op).indices(inputs);
        return std::nullopt;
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
