#include "plumb/core/random.h"

#include <cmath>
#include <numbers>

#include "check.h"

namespace plumb {

double Random::uniform(double low, double high) {
  return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

int64_t Random::below(int64_t limit) {
  require(limit > 0, "a random number cannot be below {}", limit);
  return static_cast<int64_t>(bits() % static_cast<uint64_t>(limit));
}

Random& default_random() {
  thread_local Random random(0);
  return random;
}

}  // namespace plumb
