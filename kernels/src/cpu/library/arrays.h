#pragma once

#include <Eigen/Core>
#include <cstdint>

namespace plumb::cpu::library {

template <class T>
using Values = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;
using Floats = Values<float>;

/// A dense row-major matrix, seen one row at a time.
struct Rows {
  float* data;
  int64_t width;

  float* at(int64_t row) const { return data + row * width; }
  Floats operator[](int64_t row) const { return {at(row), width}; }
};

}  // namespace plumb::cpu::library
