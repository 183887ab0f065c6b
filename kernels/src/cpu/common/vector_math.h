#pragma once

#include "cpu/common/map.h"
#include "plumb/core/ops/elementwise_definitions.h"

namespace plumb::cpu {

/// ops::StandardMath for a compiler's vector of floats. Each path derives its `Math` from this, and adds exp,
/// log and tanh. `Math` is a parameter so that builds for different instruction sets share no symbol.
template <class V, class Math>
struct VectorMath {  // NOLINT(bugprone-crtp-constructor-accessibility): `Math` must be an aggregate
  using Number = V;
  static constexpr int64_t width = sizeof(V) / sizeof(float);

  PLUMB_ELEMENTWISE static V number(V x) { return x; }
  PLUMB_ELEMENTWISE static V number(decltype(V{} < V{}) mask) { return mask ? constant(1) : V{}; }
  PLUMB_ELEMENTWISE static V constant(double x) { return static_cast<float>(x) - V{}; }
  PLUMB_ELEMENTWISE static auto is_nan(V x) { return x != x; }  // NOLINT(misc-redundant-expression)
  PLUMB_ELEMENTWISE static V abs(V x) {
    return reinterpret_cast<V>(reinterpret_cast<decltype(V{} < V{})>(x) & INT32_MAX);
  }
  PLUMB_ELEMENTWISE static V floor(V x) {
    // From 2^23 on, floats are whole.
    const V shift = x < 0 ? constant(-0x1p23) : constant(0x1p23);
    const V nearest = (x + shift) - shift;
    return abs(x) < 0x1p23F && x != 0 ? (nearest > x ? nearest - 1 : nearest) : x;
  }
  PLUMB_ELEMENTWISE static V sigmoid(V x) { return 1 / (1 + Math::exp(-x)); }
  PLUMB_ELEMENTWISE static V log1p(V x) {
    // The second term is what rounding the sum lost.
    const V sum = 1 + x;
    return Math::log(sum) + (sum > 0 && sum < 0x1p24F ? (x - (sum - 1)) / sum : 0);
  }
  PLUMB_ELEMENTWISE static V erf(V x) {
    // Least-squares fits, of erf(x) / x in x^2 up to 1, and of log(erfc(1 + t)) up to where erf is 1.
    const V near_zero = x * polynomial(x * x, 1.12837917F, -0.376126269F, 0.112835975F, -0.0268543288F,
                                       0.00518931194F, -0.000801885499F, 7.88249711e-05F);
    const V t = abs(x) > 4 ? 3 : abs(x) - 1;
    const V far = 1 - Math::exp(polynomial(t, -1.84960553F, -2.63896594F, -0.84313044F, -0.0414452264F,
                                           0.00978500368F, -0.00173946123F, 0.000160615976F));
    return t < 0 ? near_zero : x < 0 ? -far : far;
  }
  PLUMB_ELEMENTWISE static V gaussian(V x) { return Math::exp(x * x * -0.5F); }
  PLUMB_ELEMENTWISE static V normal_cdf(V x) {
    // A minimax fit of the tail, to 5e-9. GELU's gradient shares its exponential.
    const V t = 1 / (1 + 0.275F * abs(x));
    const V tail =
        Math::gaussian(x) * t *
        polynomial(t, 0.117809361F, 0.0421108263F, 0.33393387F, -0.330995294F, 0.451999836F, -0.114858596F);
    return x < 0 ? tail : 1 - tail;
  }
  PLUMB_ELEMENTWISE static V sqrt(V x) {
    return by_lane([&](int lane) { return __builtin_sqrtf(x[lane]); });
  }
  PLUMB_ELEMENTWISE static V fmod(V a, V b) {
    return by_lane([&](int lane) { return __builtin_fmodf(a[lane], b[lane]); });
  }
  PLUMB_ELEMENTWISE static V pow(V a, V b) {
    return by_lane([&](int lane) { return __builtin_powf(a[lane], b[lane]); });
  }
  PLUMB_ELEMENTWISE static V sin(V x) {
    return by_lane([&](int lane) { return __builtin_sinf(x[lane]); });
  }
  PLUMB_ELEMENTWISE static V cos(V x) {
    return by_lane([&](int lane) { return __builtin_cosf(x[lane]); });
  }

  /// The coefficients go from the constant up.
  template <class... Higher>
  PLUMB_ELEMENTWISE static V polynomial([[maybe_unused]] V x, float lowest, Higher... higher) {
    if constexpr (sizeof...(higher) == 0) {
      return lowest - V{};
    } else {
      return polynomial(x, higher...) * x + lowest;
    }
  }

  /// Of the function with that index.
  static Map<float> map_of(int function) {
    Map<float> found = nullptr;
    ops::for_each_function<Math>([&]<class Value>(int index, Value /*value*/) {
      if (index == function) found = map<Value>;
    });
    return found;
  }

 private:
  template <class Lane>
  PLUMB_ELEMENTWISE static V by_lane(const Lane& value) {
    V y{};
    for (int lane = 0; lane < width; ++lane) y[lane] = value(lane);
    return y;
  }

  template <class Value>
  [[gnu::flatten, gnu::noinline]] static void map_vectors(const float* a, const float* b, const float* c,
                                                          int64_t count, float* y, const MapAhead* ahead) {
    const MapAhead next = ahead != nullptr ? *ahead : MapAhead{};
    for (int64_t i = 0; i < count; i += width) {
      if (ahead != nullptr && i % 16 == 0) {
#pragma GCC unroll 4
        for (const uintptr_t address : next.addresses) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          __builtin_prefetch(reinterpret_cast<void*>(address + 4 * i));
        }
      }
      V operands[3];
      __builtin_memcpy(&operands[0], a + i, sizeof(V));
      __builtin_memcpy(&operands[1], b + i, sizeof(V));
      __builtin_memcpy(&operands[2], c + i, sizeof(V));
      const V result = ops::evaluate<Math>(Value{}, operands[0], operands[1], operands[2]);
      __builtin_memcpy(y + i, &result, sizeof(V));
    }
  }

  /// The last values are padded to a vector, so that a value does not depend on its place.
  [[gnu::noinline]] static void map_with(Map<float> vectors, const float* a, const float* b, const float* c,
                                         int64_t count, float* y, const MapAhead* ahead) {
    const int64_t whole = count / width * width;
    vectors(a, b, c, whole, y, ahead);
    if (whole == count) return;
    float rest[3][width] = {};
    for (int64_t i = whole; i < count; ++i) {
      rest[0][i - whole] = a[i];
      rest[1][i - whole] = b[i];
      rest[2][i - whole] = c[i];
    }
    vectors(rest[0], rest[1], rest[2], width, rest[0], nullptr);
    __builtin_memcpy(y + whole, rest[0], (count - whole) * sizeof(float));
  }

  template <class Value>
  static void map(const float* a, const float* b, const float* c, int64_t count, float* y,
                  const MapAhead* ahead) {
    map_with(map_vectors<Value>, a, b, c, count, y, ahead);
  }
};

}  // namespace plumb::cpu
