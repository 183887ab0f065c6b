#include "plumb/core/elementwise.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "check.h"
#include "indexing.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/plan.h"
#include "trace.h"

namespace plumb {
namespace {

using Arguments = std::vector<TensorOrNumber>;

const Tensor* tensor_in(const TensorOrNumber& operand) { return std::get_if<Tensor>(&operand.value); }
const Number* number_in(const TensorOrNumber& operand) { return std::get_if<Number>(&operand.value); }
bool is_whole(Number number) {
  return number.real() == std::trunc(number.real()) && std::abs(number.real()) < 0x1p63;
}

/// PyTorch's rule. The highest kind wins, of masks, integers and floats. Within it, tensors with axes come
/// before those with none, and they before numbers; then the widest wins. But numbers make masks float32.
DType common_type(std::span<const TensorOrNumber> operands) {
  using enum DType;
  std::tuple<int, int, size_t, DType> highest{-1, 0, 0, none};
  bool has_mask = false;
  for (const TensorOrNumber& operand : operands) {
    const Tensor* tensor = tensor_in(operand);
    const DType type = tensor != nullptr                  ? widened(tensor->type()).dtype
                       : number_in(operand)->is_integer() ? int64
                                                          : float32;
    if (type == none) continue;
    const int kind = is_floating(type) ? 2 : type == boolean ? 0 : 1;
    const int standing = tensor == nullptr ? 0 : tensor->shape().rank() == 0 ? 1 : 2;
    highest = std::max(highest, {kind, standing, size_of(type), type});
    has_mask |= type == boolean;
  }
  return has_mask && std::get<1>(highest) == 0 ? float32 : std::get<DType>(highest);
}

Tensor as_tensor(Number number, DType type) {
  if (is_floating(type)) return constant({{}, type}, number.real());
  // A constant's value is a double.
  return std::abs(number.real()) < 0x1p53 ? constant({{}, DType::int64}, number.real())
                                          : Tensor::from<int64_t>({}, {number.integer()});
}

Tensor compute_in(DType type, const ops::Function& function, const Arguments& operands) {
  Tensors inputs;
  for (const TensorOrNumber& operand : operands)
    inputs.push_back(tensor_in(operand) != nullptr ? *tensor_in(operand)
                                                   : as_tensor(*number_in(operand), type));
  return apply_op(ops::Elementwise{function.name, type}, inputs)[0];
}

/// A whole number is compared with integers exactly, however it is written.
Tensor compare(std::string_view function, Arguments operands) {
  for (TensorOrNumber& operand : operands) {
    const Number* number = number_in(operand);
    if (number != nullptr && !number->is_integer() && is_whole(*number))
      operand = static_cast<int64_t>(number->real());
  }
  return elementwise(function, operands);
}

Tensor divide_whole(std::string_view function, const Tensor& a, const TensorOrNumber& b) {
  const Arguments operands{a, b};
  require(number_in(b) == nullptr || number_in(b)->real() != 0 || is_floating(common_type(operands)),
          "{}({}, 0): integers cannot be divided by 0", function, a.type().text());
  return elementwise(function, operands);
}

Tensor choose(std::string_view caller, const Tensor& mask, const TensorOrNumber& a, const TensorOrNumber& b) {
  Arguments operands{mask, a, b};
  for (const Tensor* x : {tensor_in(a), tensor_in(b)}) {
    for (int axis = -1; x != nullptr && axis >= -std::min(mask.shape().rank(), x->shape().rank()); --axis) {
      require(mask.shape()[axis] == x->shape()[axis] || mask.shape()[axis] == 1 || x->shape()[axis] == 1,
              "{}: a mask of {} does not broadcast with {}; unsqueeze() adds an axis", caller,
              mask.shape().text(), x->shape().text());
    }
  }
  if (mask.dtype() != DType::boolean) operands[0] = mask > 0;
  return compute_in(common_type(std::span(operands).subspan(1)), ops::Function::named("where"), operands);
}

/// For what autocast computes in float32, where the function itself is not on its list.
Tensor kept_wide(const Tensor& x) {
  return widened(x.type()).dtype == DType::float32 && is_half(activation_type(traced_precision()))
             ? cast(x, DType::float32)
             : x;
}

}  // namespace

Tensor elementwise(std::string_view function, const std::vector<TensorOrNumber>& operands) {
  const ops::Function& facts = ops::Function::named(function);
  const DType type = common_type(operands);
  const bool keeps_type = is_floating(type) || (type == DType::boolean ? facts.result != ops::Function::number
                                                                       : facts.takes_integers);
  return compute_in(keeps_type ? type : DType::float32, facts, operands);
}

Tensor operator+(const TensorArg& a, const TensorOrNumber& b) { return elementwise("add", {a, b}); }
Tensor operator-(const TensorArg& a, const TensorOrNumber& b) { return elementwise("subtract", {a, b}); }
Tensor operator*(const TensorArg& a, const TensorOrNumber& b) { return elementwise("multiply", {a, b}); }
Tensor operator/(const TensorArg& a, const TensorOrNumber& b) { return elementwise("divide", {a, b}); }
Tensor operator+(Number a, const TensorArg& b) { return elementwise("add", {a, b}); }
Tensor operator-(Number a, const TensorArg& b) { return elementwise("subtract", {a, b}); }
Tensor operator*(Number a, const TensorArg& b) { return elementwise("multiply", {a, b}); }
// PyTorch takes a reciprocal.
Tensor operator/(Number a, const TensorArg& b) { return elementwise("divide", {a, kept_wide(b)}); }
Tensor operator-(const TensorArg& x) { return elementwise("negate", {x}); }
Tensor floor_divide(const TensorArg& a, const TensorOrNumber& b) {
  return divide_whole("floor_divide", a, b);
}
Tensor remainder(const TensorArg& a, const TensorOrNumber& b) { return divide_whole("remainder", a, b); }
Tensor abs(const TensorArg& x) { return elementwise("abs", {x}); }
Tensor floor(const TensorArg& x) { return elementwise("floor", {x}); }
Tensor exp(const TensorArg& x) { return elementwise("exp", {x}); }
Tensor log(const TensorArg& x) { return elementwise("log", {x}); }
Tensor log1p(const TensorArg& x) { return elementwise("log1p", {x}); }
Tensor sqrt(const TensorArg& x) { return elementwise("sqrt", {x}); }
Tensor rsqrt(const TensorArg& x) { return elementwise("rsqrt", {x}); }
Tensor reciprocal(const TensorArg& x) { return elementwise("reciprocal", {x}); }
Tensor square(const TensorArg& x) { return elementwise("square", {x}); }
Tensor sin(const TensorArg& x) { return elementwise("sin", {x}); }
Tensor cos(const TensorArg& x) { return elementwise("cos", {x}); }
Tensor erf(const TensorArg& x) { return elementwise("erf", {x}); }
Tensor maximum(const TensorArg& a, const TensorOrNumber& b) { return elementwise("maximum", {a, b}); }
Tensor minimum(const TensorArg& a, const TensorOrNumber& b) { return elementwise("minimum", {a, b}); }

Tensor pow(const TensorArg& x, const TensorOrNumber& exponent) {
  const Number* number = number_in(exponent);
  if (number != nullptr && is_floating(x.dtype())) {
    // As in PyTorch, since the general function is many times slower.
    if (number->real() == 2) return square(x);
    if (number->real() == 3) return square(x) * x;
    if (number->real() == 0.5) return sqrt(kept_wide(x));
    if (number->real() == -0.5) return rsqrt(x);
    if (number->real() == -1) return reciprocal(x);
  }
  const Arguments operands{x, exponent};
  require(number == nullptr || number->real() >= 0 || is_floating(common_type(operands)),
          "pow({}, {}): integers have no negative whole powers; use as_float()", x.type().text(),
          number != nullptr ? number->real() : 0);
  return elementwise("pow", operands);
}

Tensor pow(Number base, const TensorArg& exponent) { return elementwise("pow", {base, exponent}); }

Tensor clamp(const TensorArg& x, Number low, Number high) {
  require(low.real() <= high.real(), "clamp: the low bound, {}, must not be above the high one, {}",
          low.real(), high.real());
  return elementwise("clamp", {x, low, high});
}

Tensor operator>(const TensorArg& a, const TensorOrNumber& b) { return compare("greater", {a, b}); }
Tensor operator<(const TensorArg& a, const TensorOrNumber& b) { return compare("greater", {b, a}); }
Tensor operator>=(const TensorArg& a, const TensorOrNumber& b) { return compare("at_least", {a, b}); }
Tensor operator<=(const TensorArg& a, const TensorOrNumber& b) { return compare("at_least", {b, a}); }
Tensor eq(const TensorArg& a, const TensorOrNumber& b) { return compare("eq", {a, b}); }
Tensor ne(const TensorArg& a, const TensorOrNumber& b) { return compare("ne", {a, b}); }
Tensor logical_and(const TensorArg& a, const Tensor& b) { return elementwise("logical_and", {a, b}); }
Tensor logical_or(const TensorArg& a, const Tensor& b) { return elementwise("logical_or", {a, b}); }
Tensor logical_not(const TensorArg& x) { return elementwise("logical_not", {x}); }

Tensor where(const TensorArg& mask, const TensorOrNumber& a, const TensorOrNumber& b) {
  return choose("where", mask, a, b);
}

Tensor masked_fill(const TensorArg& x, const Tensor& mask, Number value) {
  if (x.dtype() == DType::boolean && (value.real() == 0 || value.real() == 1))
    return choose("masked_fill", mask, constant({{}, DType::boolean}, value.real()), x);
  if (is_floating(x.dtype()) || x.dtype() == DType::boolean || value.is_integer())
    return choose("masked_fill", mask, value, x);
  require(is_whole(value), "masked_fill: {} cannot hold {}; use as_float()", x.type().text(), value.real());
  return choose("masked_fill", mask, static_cast<int64_t>(value.real()), x);
}

Tensor tril(const TensorArg& x) {
  require(x.shape().rank() >= 2, "tril({}): it needs two axes or more", x.type().text());
  const Tensor rows = unsqueeze(arange(x.shape()[-2], DType::int64), 1);
  return masked_fill(x, rows < arange(x.shape()[-1], DType::int64), 0);
}

Tensor relu(const TensorArg& x) { return elementwise("relu", {x}); }
Tensor leaky_relu(const TensorArg& x, double negative_slope) {
  return elementwise("leaky_relu", {x, negative_slope});
}
Tensor clipped_relu(const TensorArg& x, double ceiling) {
  require(ceiling >= 0, "clipped_relu: the ceiling, {}, must be 0 or more", ceiling);
  return elementwise("clipped_relu", {x, ceiling});
}
Tensor tanh(const TensorArg& x) { return elementwise("tanh", {x}); }
Tensor sigmoid(const TensorArg& x) { return elementwise("sigmoid", {x}); }
Tensor softplus(const TensorArg& x) { return elementwise("softplus", {x}); }
Tensor silu(const TensorArg& x) { return elementwise("silu", {x}); }
Tensor gelu(const TensorArg& x) { return elementwise("gelu", {x}); }
Tensor gelu_tanh(const TensorArg& x) { return elementwise("gelu_tanh", {x}); }
Tensor hardswish(const TensorArg& x) { return elementwise("hardswish", {x}); }
Tensor hardsigmoid(const TensorArg& x) { return elementwise("hardsigmoid", {x}); }

Tensor cast(const TensorArg& x, DType dtype) {
  if (is_half(dtype)) {
    if (Trace::current() == nullptr && !x.is_traced()) return x.to(dtype);
    const bool is_float32 = widened(x.type()).dtype == DType::float32;
    return apply_op(ops::Cast{dtype}, {is_float32 ? Tensor(x) : cast(x, DType::float32)})[0];
  }
  // In a 16-bit precision, what says that it is float32 may not stay so.
  const bool may_be_narrow = dtype == DType::float32 && is_half(activation_type(traced_precision()));
  if (x.is_traced() && x.dtype() == dtype && !may_be_narrow) return x;
  return dtype == DType::boolean ? ne(x, 0) : apply_op(ops::Elementwise{"convert", dtype}, {x})[0];
}

Tensor as_float(const TensorArg& x) { return is_floating(x.dtype()) ? Tensor(x) : cast(x, DType::float32); }

Tensor arange(int64_t count, DType dtype, const CallSite& /*site*/) {
  Tensor places = Tensor::empty({{count}, dtype});
  // Not data(), which a trace forbids.
  with_type(dtype, places.storage()->data(), [&]<class T>(T* values) {
    for (int64_t place = 0; place < count; ++place) values[place] = static_cast<T>(place);
  });
  return places;
}

Tensor one_hot(const TensorArg& ids, int64_t classes) {
  require(ids.dtype() == DType::int64 && classes >= 1,
          "one_hot({}, {}): it takes int64 ids, and 1 class or more", ids.type().text(), classes);
  // Floats, where they are exact, are compared and stored in one pass.
  const DType type = classes <= int64_t{1} << 24 ? DType::float32 : DType::int64;
  const Tensor checked = apply_op(ops::Elementwise{"convert", type, classes}, {ids})[0];
  return as_float(eq(unsqueeze(checked, -1), arange(classes, type)));
}

}  // namespace plumb
