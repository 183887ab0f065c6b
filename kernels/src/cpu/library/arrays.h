#pragma once

#include <Eigen/Core>
#include <algorithm>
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

/// Eigen's own sum is in float32, which drifts over a long row, so it is given a piece at a time.
template <class Expression>
float sum_of_row(const Expression& x) {
  constexpr Eigen::Index piece = 1024;
  if (x.size() <= piece) return x.sum();
  double total = 0;
  for (Eigen::Index first = 0; first < x.size(); first += piece)
    total += x.segment(first, std::min(piece, x.size() - first)).sum();
  return static_cast<float>(total);
}

template <class Expression>
float mean_of_row(const Expression& x) {
  return sum_of_row(x) / static_cast<float>(x.size());
}

/// Eigen's own square root is an approximation that turns infinity into NaN.
template <class Expression>
auto exact_sqrt(const Expression& x) {
  return x.unaryExpr([](float value) { return std::sqrt(value); });
}

}  // namespace plumb::cpu::library
