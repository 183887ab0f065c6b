#pragma once

#include <bit>
#include <cstdint>

namespace plumb::cpu {

/// `condition ? a : b` by bits. Compilers turn the plain form into branches, which random data defeats.
template <class T>
T select(bool condition, T a, T b) {
  const int32_t mask = -static_cast<int32_t>(condition);
  return std::bit_cast<T>((std::bit_cast<int32_t>(a) & mask) | (std::bit_cast<int32_t>(b) & ~mask));
}

}  // namespace plumb::cpu
