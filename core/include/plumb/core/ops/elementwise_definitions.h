#pragma once

#include <numbers>

#include "plumb/core/functions.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/elementwise_math.h"

namespace plumb::ops {

constexpr double inv_sqrt_2pi = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
/// The tanh form of GELU is x * sigmoid(x * (gelu_linear + gelu_cubic * x * x)).
constexpr double gelu_linear = 4 * inv_sqrt_2pi, gelu_cubic = 0.044715 * gelu_linear;

/// Every elementwise function, for the reference and all devices. Each is its facts, its value and, unless it
/// gives a mask, its gradient. A test is a row in kernels/src/verify/cases/elementwise.cpp.
///
/// A value takes the `math` of elementwise_math.h and up to three numbers, which may be doubles, floats or
/// vectors of floats. So it chooses with `?:`, and wraps in math.constant() any number that a float cannot
/// hold. One that is listed as `exact` also takes Integers.
///
/// A gradient takes `g`, which has the operands a, b and c, the result y and its gradient dy, all tensors. It
/// gives those of the leading operands, before they are summed over broadcast axes.
template <class List>
PLUMB_ELEMENTWISE void define_functions(List& list) {
  using enum Function::Result;
  using enum Function::Operands;
  using std::numbers::inv_sqrtpi;
  constexpr Rounding::Kind widen = Rounding::widen;

  // clang-format off
  // Arithmetic.
  list.exact({.name = "add"},
             [](auto, auto a, auto b) { return a + b; },
             [](auto& g) { return Tensors{g.dy, g.dy}; });
  list.exact({.name = "subtract"},
             [](auto, auto a, auto b) { return a - b; },
             [](auto& g) { return Tensors{g.dy, -g.dy}; });
  list.exact({.name = "multiply", .result = any_type},
             [](auto, auto a, auto b) { return a * b; },
             [](auto& g) { return Tensors{g.dy * g.b, g.dy * g.a}; });
  list.real({.name = "divide", .steep = second, .positive = second},
            [](auto, auto a, auto b) { return a / b; },
            [](auto& g) { return Tensors{g.dy / g.b, -(g.dy * g.y) / g.b}; });
  list.exact({.name = "negate"},
             [](auto, auto x) { return -x; },
             [](auto& g) { return Tensors{-g.dy}; });
  list.exact({.name = "convert", .result = any_type, .rounding = widen},
             [](auto, auto x) { return x; },
             [](auto& g) { return Tensors{g.dy}; });
  list.exact({.name = "square", .rounding = widen},
             [](auto, auto x) { return x * x; },
             [](auto& g) { return Tensors{g.call("square_grad", g.dy, g.a)}; });
  list.real({.name = "square_grad", .rounding = widen},
            [](auto, auto dy, auto x) { return dy * (x + x); },
            [](auto& g) { return Tensors{g.again(), g.call("square_grad", g.dy, g.a)}; });
  list.exact({.name = "floor", .steep = first},
             [](auto math, auto x) { return math.floor(x); },
             [](auto& g) { return Tensors{constant(g.y.type(), 0)}; });
  list.exact({.name = "remainder", .steep = both, .positive = second},
             [](auto math, auto a, auto b) {
               const auto rest = math.fmod(a, b);
               return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
             },
             [](auto& g) { return Tensors{g.dy, -g.dy * floor_divide(g.a, g.b)}; });
  list.exact({.name = "floor_divide", .steep = both, .positive = second},
             [](auto math, auto a, auto b) {
               // As in Python. The floor of a rounded quotient can be one too many.
               const auto rest = math.fmod(a, b);
               const auto cut = (a - rest) / b;
               const auto near = rest != 0 && (rest < 0) != (b < 0) ? cut - 1 : cut;
               const auto whole = math.floor(near);
               return b == 0 ? a / b : 2 * (near - whole) > 1 ? whole + 1 : whole;
             },
             [](auto& g) { return Tensors{constant(g.y.type(), 0), constant(g.y.type(), 0)}; });

  // Activations.
  list.exact({.name = "relu"},
             [](auto, auto x) { return x < 0 ? 0 : x; },
             [](auto& g) { return Tensors{g.call("relu_grad", g.dy, g.y)}; });
  list.real({.name = "relu_grad", .steep = second},
            [](auto, auto dy, auto y) { return y <= 0 ? 0 : dy; },
            [](auto& g) { return Tensors{g.again()}; });
  list.real({.name = "leaky_relu"},
            [](auto, auto x, auto slope) { return x > 0 ? x : x * slope; },
            [](auto& g) { return Tensors{g.call("leaky_relu_grad", g.dy, g.a, g.b)}; });
  list.real({.name = "leaky_relu_grad", .steep = second},
            [](auto, auto dy, auto x, auto slope) { return x > 0 ? dy : dy * slope; },
            [](auto& g) { return Tensors{g.again()}; });
  list.real({.name = "clipped_relu"},
            [](auto, auto x, auto ceiling) { return x < 0 ? 0 : x > ceiling ? ceiling : x; },
            [](auto& g) { return Tensors{g.call("clipped_relu_grad", g.dy, g.a, g.b)}; });
  list.real({.name = "clipped_relu_grad", .steep = second},
            [](auto, auto dy, auto x, auto ceiling) { return x > 0 && x < ceiling ? dy : 0; },
            [](auto& g) { return Tensors{g.again()}; });
  list.real({.name = "tanh"},
            [](auto math, auto x) { return math.tanh(x); },
            [](auto& g) { return Tensors{g.call("tanh_grad", g.dy, g.y)}; });
  list.real({.name = "tanh_grad"},
            [](auto, auto dy, auto y) { return dy * (1 - y * y); },
            [](auto& g) { return Tensors{g.again(), g.dy * g.a * g.b * -2}; });
  list.real({.name = "sigmoid"},
            [](auto math, auto x) { return math.sigmoid(x); },
            [](auto& g) { return Tensors{g.call("sigmoid_grad", g.dy, g.y)}; });
  list.real({.name = "sigmoid_grad"},
            [](auto, auto dy, auto y) { return dy * y * (1 - y); },
            [](auto& g) { return Tensors{g.again(), g.dy * g.a * (1 - 2 * g.b)}; });
  list.real({.name = "softplus", .rounding = widen},
            [](auto math, auto x) { return (x > 0 ? x : 0) + math.log1p(math.exp(-math.abs(x))); },
            [](auto& g) { return Tensors{g.dy * sigmoid(g.a)}; });
  list.real({.name = "silu"},
            [](auto math, auto x) { return x * math.sigmoid(x); },
            [](auto& g) { return Tensors{g.call("silu_grad", g.dy, g.a)}; });
  list.real({.name = "silu_grad"},
            [](auto math, auto dy, auto x) {
              const auto s = math.sigmoid(x);
              return dy * s * (1 + x * (1 - s));
            },
            [](auto& g) {
              const auto s = sigmoid(g.b);
              return Tensors{g.again(), g.dy * g.a * s * (1 - s) * (2 + g.b * (1 - 2 * s))};
            });
  list.real({.name = "gelu"},
            [](auto math, auto x) { return x * math.normal_cdf(x); },
            [](auto& g) { return Tensors{g.call("gelu_grad", g.dy, g.a)}; });
  list.real({.name = "gelu_grad"},
            [](auto math, auto dy, auto x) {
              const auto density = math.gaussian(x) * math.constant(inv_sqrt_2pi);
              return dy * (math.normal_cdf(x) + x * density);
            },
            [](auto& g) {
              const auto xx = square(g.b);
              return Tensors{g.again(), g.dy * g.a * exp(xx * -0.5) * (2 - xx) * inv_sqrt_2pi};
            });
  list.real({.name = "gelu_tanh"},
            [](auto math, auto x) {
              return x * math.sigmoid(x * (math.constant(gelu_linear) + math.constant(gelu_cubic) * x * x));
            },
            [](auto& g) { return Tensors{g.call("gelu_tanh_grad", g.dy, g.a)}; });
  list.real({.name = "gelu_tanh_grad"},
            [](auto math, auto dy, auto x) {
              const auto cubic = math.constant(gelu_cubic) * x * x;
              const auto s = math.sigmoid(x * (math.constant(gelu_linear) + cubic));
              return dy * s * (1 + x * (1 - s) * (math.constant(gelu_linear) + 3 * cubic));
            },
            [](auto& g) {
              const auto cubic = square(g.b) * gelu_cubic;
              const auto s = sigmoid(g.b * (cubic + gelu_linear));
              const auto slope = 3 * cubic + gelu_linear;
              const auto bend = 2 * slope + 6 * cubic + g.b * (1 - 2 * s) * square(slope);
              return Tensors{g.again(), g.dy * g.a * s * (1 - s) * bend};
            });
  list.real({.name = "hardsigmoid"},
            [](auto, auto x) { return (x < -3 ? 0 : x > 3 ? 6 : x + 3) / 6; },
            [](auto& g) { return Tensors{g.call("hardsigmoid_grad", g.dy, g.a)}; });
  list.real({.name = "hardsigmoid_grad", .steep = second},
            [](auto, auto dy, auto x) { return x > -3 && x < 3 ? dy / 6 : 0; },
            [](auto& g) { return Tensors{g.again()}; });
  list.real({.name = "hardswish"},
            [](auto, auto x) { return x * (x < -3 ? 0 : x > 3 ? 6 : x + 3) / 6; },
            [](auto& g) { return Tensors{g.call("hardswish_grad", g.dy, g.a)}; });
  list.real({.name = "hardswish_grad", .steep = second},
            [](auto, auto dy, auto x) { return x <= -3 ? 0 : x >= 3 ? dy : dy * (x / 3 + 0.5F); },
            [](auto& g) { return Tensors{g.again(), g.call("hardsigmoid_grad", g.dy * g.a * 2, g.b)}; });

  // Choices.
  list.exact({.name = "where", .result = any_type},
             [](auto, auto takes_a, auto a, auto b) { return takes_a != 0 ? a : b; },
             [](auto& g) { return Tensors{{}, where(g.a, g.dy, 0), where(g.a, 0, g.dy)}; });
  list.exact({.name = "abs"},
             [](auto math, auto x) { return math.abs(x); },
             [](auto& g) { return Tensors{g.call("abs_grad", g.dy, g.a)}; });
  list.real({.name = "abs_grad", .steep = second},
            [](auto, auto dy, auto x) { return x > 0 ? dy : x < 0 ? -dy : dy * 0; },
            [](auto& g) { return Tensors{g.again()}; });
  list.exact({.name = "maximum", .result = any_type},
             [](auto math, auto a, auto b) { return a > b || math.is_nan(a) ? a : b; },
             [](auto& g) {
               return Tensors{g.call("maximum_grad", g.dy, g.a, g.b), g.call("maximum_grad", g.dy, g.b, g.a)};
             });
  list.exact({.name = "minimum", .result = any_type},
             [](auto math, auto a, auto b) { return a < b || math.is_nan(a) ? a : b; },
             [](auto& g) {
               return Tensors{g.call("maximum_grad", g.dy, g.b, g.a), g.call("maximum_grad", g.dy, g.a, g.b)};
             });
  list.real({.name = "maximum_grad", .steep = later},
            [](auto, auto dy, auto own, auto other) { return own < other ? 0 : own == other ? dy * 0.5F : dy; },
            [](auto& g) { return Tensors{g.again()}; });
  list.exact({.name = "clamp"},
             [](auto, auto x, auto low, auto high) { return x < low ? low : x > high ? high : x; },
             [](auto& g) { return Tensors{g.call("clamp_grad", g.dy, g.a, g.y)}; });
  list.real({.name = "clamp_grad", .steep = later},
            [](auto, auto dy, auto x, auto y) { return x == y ? dy : 0; },
            [](auto& g) { return Tensors{g.again()}; });

  // Masks.
  list.exact({.name = "greater", .result = mask, .steep = both}, [](auto, auto a, auto b) { return a > b; });
  list.exact({.name = "at_least", .result = mask, .steep = both}, [](auto, auto a, auto b) { return a >= b; });
  list.exact({.name = "eq", .result = mask, .steep = both}, [](auto, auto a, auto b) { return a == b; });
  list.exact({.name = "ne", .result = mask, .steep = both}, [](auto, auto a, auto b) { return a != b; });
  list.exact({.name = "logical_and", .result = mask, .steep = both},
             [](auto, auto a, auto b) { return a != 0 && b != 0; });
  list.exact({.name = "logical_or", .result = mask, .steep = both},
             [](auto, auto a, auto b) { return a != 0 || b != 0; });
  list.exact({.name = "logical_not", .result = mask, .steep = first}, [](auto, auto x) { return x == 0; });

  // Powers and the like.
  list.real({.name = "exp", .rounding = widen},
            [](auto math, auto x) { return math.exp(x); },
            [](auto& g) { return Tensors{g.dy * g.y}; });
  list.real({.name = "log", .rounding = widen, .steep = first, .positive = first},
            [](auto math, auto x) { return math.log(x); },
            [](auto& g) { return Tensors{g.dy / g.a}; });
  list.real({.name = "log1p", .rounding = widen, .steep = first, .positive = first},
            [](auto math, auto x) { return math.log1p(x); },
            [](auto& g) { return Tensors{g.call("log1p_grad", g.dy, g.a)}; });
  list.real({.name = "log1p_grad", .rounding = widen, .steep = second, .positive = second},
            [](auto, auto dy, auto x) { return dy / (x + 1); },
            [](auto& g) { return Tensors{g.again(), -g.again() * g.a / (g.b + 1)}; });
  list.real({.name = "sqrt", .steep = first, .positive = first},
            [](auto math, auto x) { return math.sqrt(x); },
            [](auto& g) { return Tensors{g.dy / (g.y * 2)}; });
  list.real({.name = "rsqrt", .rounding = widen, .steep = first, .positive = first},
            [](auto math, auto x) { return 1 / math.sqrt(x); },
            [](auto& g) { return Tensors{g.call("rsqrt_grad", g.dy, g.y)}; });
  list.real({.name = "rsqrt_grad"},
            [](auto, auto dy, auto y) { return dy * -0.5F * (y * y * y); },
            [](auto& g) { return Tensors{g.again(), g.dy * g.a * square(g.b) * -1.5}; });
  list.real({.name = "reciprocal", .rounding = widen, .steep = first, .positive = first},
            [](auto, auto x) { return 1 / x; },
            [](auto& g) { return Tensors{g.call("reciprocal_grad", g.dy, g.y)}; });
  list.real({.name = "reciprocal_grad"},
            [](auto, auto dy, auto y) { return -dy * (y * y); },
            [](auto& g) { return Tensors{g.again(), g.dy * g.a * g.b * -2}; });
  list.exact({.name = "pow", .rounding = widen, .steep = both, .positive = first},
             [](auto math, auto a, auto b) { return math.pow(a, b); },
             [](auto& g) {
               return Tensors{g.call("pow_grad_base", g.dy, g.a, g.b), g.call("pow_grad_exponent", g.dy, g.a, g.b)};
             });
  list.real({.name = "pow_grad_base", .rounding = widen, .steep = later, .positive = second},
            [](auto math, auto dy, auto a, auto b) { return b == 0 ? 0 : dy * (b * math.pow(a, b - 1)); },
            [](auto& g) {
              return Tensors{g.again(), g.call("pow_grad_base", g.dy * g.a * g.c, g.b, g.c - 1),
                             g.dy * g.a * pow(g.b, g.c - 1) * (1 + g.c * log(g.b))};
            });
  list.real({.name = "pow_grad_exponent", .rounding = widen, .steep = later, .positive = second},
            [](auto math, auto dy, auto a, auto b) {
              return a == 0 && b >= 0 ? 0 : dy * (math.pow(a, b) * math.log(a));
            },
            [](auto& g) {
              return Tensors{g.again(), g.dy * g.a * pow(g.b, g.c - 1) * (1 + g.c * log(g.b)),
                             g.dy * g.y * log(g.b)};
            });
  list.real({.name = "erf"},
            [](auto math, auto x) { return math.erf(x); },
            [](auto& g) { return Tensors{g.dy * exp(-g.a * g.a) * (2 * inv_sqrtpi)}; });
  list.real({.name = "sin"},
            [](auto math, auto x) { return math.sin(x); },
            [](auto& g) { return Tensors{g.dy * cos(g.a)}; });
  list.real({.name = "cos"},
            [](auto math, auto x) { return math.cos(x); },
            [](auto& g) { return Tensors{-g.dy * sin(g.a)}; });
  // clang-format on
}

/// Calls visit(index, value) for each function that Math's numbers can take.
template <class Math, class Visit>
struct ValueList {
  template <class Value, class... Gradient>
  PLUMB_ELEMENTWISE void exact(const Function& /*facts*/, Value value, Gradient... /*unused*/) {
    visit(index++, value);
  }
  template <class Value, class Gradient>
  PLUMB_ELEMENTWISE void real([[maybe_unused]] const Function& facts, [[maybe_unused]] Value value,
                              Gradient /*unused*/) {
    if constexpr (std::is_same_v<Math, IntegerMath>) {
      ++index;
    } else {
      exact(facts, value);
    }
  }

  const Visit& visit;
  int index = 0;
};

template <class Math, class Visit>
PLUMB_ELEMENTWISE void for_each_function(const Visit& visit) {
  ValueList<Math, Visit> list{visit};
  define_functions(list);
}

/// A function's value, of as many of the operands as it takes.
template <class Math, class Value, class T>
PLUMB_ELEMENTWISE T evaluate(Value value, T a, [[maybe_unused]] T b, [[maybe_unused]] T c) {
  if constexpr (std::is_invocable_v<Value, Math, T>) {
    return Math::number(value(Math{}, a));
  } else if constexpr (std::is_invocable_v<Value, Math, T, T>) {
    return Math::number(value(Math{}, a, b));
  } else {
    return Math::number(value(Math{}, a, b, c));
  }
}

}  // namespace plumb::ops
