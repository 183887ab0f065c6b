#pragma once

#include <Eigen/Core>
#include <cmath>
#include <cstdint>

namespace plumb::cpu::library {

template <class T>
using Values = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;
using Floats = Values<float>;

/// A dense row-major matrix, seen one row at a time.
struct Rows {
  float* data;
  int64_t width;

  Floats operator[](int64_t row) const { return {data + row * width, width}; }
};

/// Eigen's own square root is an approximation that turns infinity into NaN.
template <class Expression>
auto exact_sqrt(const Expression& x) {
  return x.unaryExpr([](float value) { return std::sqrt(value); });
}

}  // namespace plumb::cpu::library
