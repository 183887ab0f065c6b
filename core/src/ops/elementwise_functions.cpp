#include <algorithm>

#include "check.h"
#include "indexing.h"
#include "plumb/core/ops/elementwise_definitions.h"

namespace plumb::ops {
namespace {

/// What a definition's gradient is given.
struct GradientTerms {
  template <class... Operands>
  static Tensor call(std::string_view other, const Operands&... operands) {
    return elementwise(other, {operands...});
  }
  /// For a function that is linear in `a`, as a gradient is: itself, with dy in the place of `a`.
  Tensor again() const { return c.defined() ? call(function, dy, b, c) : call(function, dy, b); }

  std::string_view function;
  Tensor a, b, c, y, dy;
};

struct Definition {
  Function facts;
  double (*of_reals)(double, double, double) = nullptr;
  Integer (*of_integers)(Integer, Integer, Integer) = nullptr;
  Tensors (*gradient)(const GradientTerms&) = nullptr;
};

struct DefinitionList {
  using Math = StandardMath<double>;

  template <class Value, class... Gradient>
  void real(Function facts, Value /*value*/, Gradient... gradient) {
    facts.index = static_cast<int>(all.size());
    facts.arity = std::is_invocable_v<Value, Math, double>           ? 1
                  : std::is_invocable_v<Value, Math, double, double> ? 2
                                                                     : 3;
    all.push_back({facts, [](double a, double b, double c) { return evaluate<Math>(Value{}, a, b, c); }});
    ((all.back().gradient = gradient), ...);
  }

  template <class Value, class... Gradient>
  void exact(Function facts, Value value, Gradient... gradient) {
    facts.takes_integers = true;
    real(facts, value, gradient...);
    all.back().of_integers = [](Integer a, Integer b, Integer c) {
      return evaluate<IntegerMath>(Value{}, a, b, c);
    };
  }

  std::vector<Definition> all;
};

const Definition& definition_of(std::string_view name) {
  static const std::vector<Definition> all = [] {
    DefinitionList list;
    define_functions(list);
    return list.all;
  }();
  const auto found = std::ranges::find(all, name, [](const Definition& each) { return each.facts.name; });
  require(found != all.end(), "there is no elementwise function named '{}'", name);
  return *found;
}

double wrapped(Integer number, DType dtype) {
  if (dtype == DType::int32) return static_cast<int32_t>(number.value);
  return dtype == DType::uint8 ? static_cast<uint8_t>(number.value) : static_cast<double>(number.value);
}

}  // namespace

const Function& Function::named(std::string_view name) { return definition_of(name).facts; }

InputRule Function::rule_for(int operand, DType dtype) const {
  if (dtype == DType::boolean) return {InputRule::activation, 0, 2};
  if (!is_floating(dtype)) return {InputRule::activation, 1, 9};
  return (positive >> operand & 1) != 0 ? InputRule::positive(InputRule::activation)
                                        : InputRule{InputRule::activation};
}

Types Elementwise::infer(const Types& in) const {
  const Function& facts = Function::named(function);
  require(std::ssize(in) == facts.arity && std::ranges::all_of(in, &TensorType::present),
          "it takes {} defined operand{}", facts.arity, facts.arity == 1 ? "" : "s");
  require(type != DType::none && (facts.takes_integers || is_floating(type)), "it cannot compute in {}",
          name_of(type));
  Shape shape = in[0].shape;
  for (const TensorType& operand : in) shape = broadcast_shapes(shape, operand.shape);
  return {{shape, facts.result == Function::mask ? DType::boolean : type}};
}

void Elementwise::reference(Arrays& in, Arrays& out) const {
  const Definition& definition = definition_of(function);
  const auto compute = [&](std::array<double, 3> x) {
    if (is_integer())
      return wrapped(definition.of_integers(Integer::of(x[0]), Integer::of(x[1]), Integer::of(x[2])), type);
    // An integer, or the result of the step before, is converted first.
    if (type == DType::float32)
      std::ranges::transform(x, x.begin(), [](double v) { return static_cast<float>(v); });
    return definition.of_reals(x[0], x[1], x[2]);
  };
  Array& y = out[0];
  std::array<Shape::Index, 3> strides{};
  for (size_t i = 0; i < in.size(); ++i) strides[i] = in[i].strides_within(y.shape);
  for_each_index(y.shape, [&](const Shape::Index& index) {
    std::array<double, 3> operands{};
    for (size_t i = 0; i < in.size(); ++i) operands[i] = in[i].values[offset_of(index, strides[i])];
    y.values[offset_of(index, y.strides)] = compute(operands);
  });
}

Tensors Elementwise::gradient(const Backward& backward) const {
  Tensors in = backward.inputs;
  in.resize(3);
  Tensors parts = definition_of(function).gradient(
      {function, in[0], in[1], in[2], backward.outputs[0], backward.gradients[0]});
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].defined()) continue;
    parts[i] = is_floating(in[i].dtype()) ? sum_to(parts[i], in[i].shape()) : Tensor();
    if (parts[i].defined() && parts[i].dtype() != in[i].dtype()) parts[i] = cast(parts[i], in[i].dtype());
  }
  return parts;
}

InputRule Elementwise::input(int index, const Types& in) const {
  return classes > 0 ? InputRule::indices(classes, "one_hot's class")
                     : Function::named(function).rule_for(index, in[index].dtype);
}

}  // namespace plumb::ops
