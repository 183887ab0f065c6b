#pragma once
#include <cstdlib>
inline int64_t knob(const char* n, int64_t d) {
  const char* v = std::getenv(n);
  return v ? std::atoll(v) : d;
}
