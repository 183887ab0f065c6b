#pragma once

#include <cstdint>

namespace plumb::cpu {

/// y = function(a, b, c) on `count` values. Pass `a` again for an operand that the function does not take. y
/// may be one of them.
template <class T>
using Map = void (*)(const T* a, const T* b, const T* c, int64_t count, T* y);

/// Gives the Map of the ops::Function with that index. Each CPU path has its own.
using MapOf = Map<float> (*)(int function);

}  // namespace plumb::cpu
