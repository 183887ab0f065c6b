#pragma once

#include <concepts>
#include <variant>

#include "plumb/core/tensor.h"

// Elementwise functions, with NumPy's broadcasting and PyTorch's promotion of types. Integers are exact, and
// wrap when they overflow.
//
// A mask is a tensor of DType::boolean. Wherever floating-point values are wanted it stands for 1 and 0, so
// `1 - mask`, `mask + mask`, `sum(mask)` and `matmul(mask, x)` are float32.

namespace plumb {

/// As in PyTorch, `ids * 2` is whole and `ids * 2.0` is not.
class Number {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Number(double value) : value_(value) {}
  template <std::integral T>
  Number(T value) : value_(static_cast<int64_t>(value)) {
    if (value > 0 && integer() < 0) value_ = static_cast<double>(value);
  }
  /// Such as a std::atomic.
  template <class T>
    requires std::is_class_v<T> && std::convertible_to<const T&, double>
  Number(const T& value) : Number(+value) {}
  // NOLINTEND(google-explicit-constructor)

  bool is_integer() const { return std::holds_alternative<int64_t>(value_); }
  int64_t integer() const { return std::get<int64_t>(value_); }
  double real() const { return is_integer() ? static_cast<double>(integer()) : std::get<double>(value_); }

 private:
  std::variant<double, int64_t> value_;
};

struct TensorOrNumber {
  // NOLINTBEGIN(google-explicit-constructor)
  TensorOrNumber(Tensor values) : value(std::move(values)) {}
  template <class T>
    requires std::convertible_to<const T&, Number>
  TensorOrNumber(const T& number) : value(Number(number)) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<Tensor, Number> value;
};

Tensor operator+(const TensorArg& a, const TensorOrNumber& b);
Tensor operator-(const TensorArg& a, const TensorOrNumber& b);
Tensor operator*(const TensorArg& a, const TensorOrNumber& b);
/// Of integers too, the result is floating-point.
Tensor operator/(const TensorArg& a, const TensorOrNumber& b);
Tensor operator+(Number a, const TensorArg& b);
Tensor operator-(Number a, const TensorArg& b);
Tensor operator*(Number a, const TensorArg& b);
Tensor operator/(Number a, const TensorArg& b);
Tensor operator-(const TensorArg& x);
/// With integers, these two refuse the number 0 as `b`, and give 0 where a tensor `b` holds 0.
Tensor floor_divide(const TensorArg& a, const TensorOrNumber& b);
Tensor remainder(const TensorArg& a, const TensorOrNumber& b);
Tensor abs(const TensorArg& x);
Tensor floor(const TensorArg& x);
Tensor exp(const TensorArg& x);
Tensor log(const TensorArg& x);
Tensor log1p(const TensorArg& x);
Tensor sqrt(const TensorArg& x);
Tensor rsqrt(const TensorArg& x);
Tensor reciprocal(const TensorArg& x);
Tensor square(const TensorArg& x);
Tensor pow(const TensorArg& x, const TensorOrNumber& exponent);
Tensor pow(Number base, const TensorArg& exponent);
Tensor sin(const TensorArg& x);
Tensor cos(const TensorArg& x);
Tensor erf(const TensorArg& x);
/// Ties share the gradient, and NaN wins.
Tensor maximum(const TensorArg& a, const TensorOrNumber& b);
Tensor minimum(const TensorArg& a, const TensorOrNumber& b);
Tensor clamp(const TensorArg& x, Number low, Number high);

// Masks.
Tensor operator>(const TensorArg& a, const TensorOrNumber& b);
Tensor operator<(const TensorArg& a, const TensorOrNumber& b);
Tensor operator>=(const TensorArg& a, const TensorOrNumber& b);
Tensor operator<=(const TensorArg& a, const TensorOrNumber& b);
Tensor eq(const TensorArg& a, const TensorOrNumber& b);
Tensor ne(const TensorArg& a, const TensorOrNumber& b);
Tensor logical_and(const TensorArg& a, const Tensor& b);
Tensor logical_or(const TensorArg& a, const Tensor& b);
Tensor logical_not(const TensorArg& x);
/// `a` where the mask is true or positive, and `b` elsewhere. What is not chosen may be infinite or NaN.
Tensor where(const TensorArg& mask, const TensorOrNumber& a, const TensorOrNumber& b);
Tensor masked_fill(const TensorArg& x, const Tensor& mask, Number value);
/// Zero above the diagonal of the last two axes.
Tensor tril(const TensorArg& x);

// Activations.
Tensor relu(const TensorArg& x);
Tensor leaky_relu(const TensorArg& x, double negative_slope = 0.01);
/// PyTorch's `hardtanh(x, 0, ceiling)`, and by default its `relu6`. Unlike clamp(), it passes no gradient on
/// a bound.
Tensor clipped_relu(const TensorArg& x, double ceiling = 6);
Tensor tanh(const TensorArg& x);
Tensor sigmoid(const TensorArg& x);
Tensor softplus(const TensorArg& x);
Tensor silu(const TensorArg& x);
/// The exact form, with erf.
Tensor gelu(const TensorArg& x);
/// PyTorch's `approximate="tanh"`.
Tensor gelu_tanh(const TensorArg& x);
Tensor hardswish(const TensorArg& x);
Tensor hardsigmoid(const TensorArg& x);

/// The same numbers in another type. In a 16-bit precision, a cast to float32 keeps what follows it wide, up
/// to the next product. An integer is cut toward zero; past int64's range it is the nearest end, and NaN is
/// 0.
Tensor cast(const TensorArg& x, DType dtype);
/// Integers and masks as float32, which is exact up to 2^24, and anything else as it is.
Tensor as_float(const TensorArg& x);
/// [count]: 0, 1, 2 and so on.
Tensor arange(int64_t count, DType dtype = DType::float32, const CallSite& site = PLUMB_CALLER);
/// float32 [..., classes], from int64 ids.
Tensor one_hot(const TensorArg& ids, int64_t classes);

/// Any function of ops/elementwise_definitions.h, by its name.
Tensor elementwise(std::string_view function, const std::vector<TensorOrNumber>& operands);

}  // namespace plumb
