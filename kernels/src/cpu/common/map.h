#pragma once

#include <cstdint>

namespace plumb::cpu {

/// Arrays that will be needed next. A map fetches as many values of each as it makes, so that memory is not
/// idle while it computes.
struct MapAhead {
  static constexpr int count = 3;

  /// Integers, since they may run past their arrays.
  uintptr_t addresses[count];
};

/// y = function(a, b, c) on `count` values. Pass `a` again for an operand that the function does not take. y
/// may be one of them, and `ahead` null.
template <class T>
using Map = void (*)(const T* a, const T* b, const T* c, int64_t count, T* y, const MapAhead* ahead);

/// Gives the Map of the ops::Function with that index. Each CPU path has its own.
using MapOf = Map<float> (*)(int function);

}  // namespace plumb::cpu
