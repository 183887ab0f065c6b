#include "plumb/core/random.h"

#include <cmath>
#include <mutex>
#include <numbers>
#include <unistd.h>

#include "check.h"

namespace plumb {
namespace {

/// Where the streams of new threads come from.
struct ThreadSeeds {
  std::mutex mutex;
  uint64_t source = 0;
  uint64_t given = 0;
};
constinit ThreadSeeds thread_seeds;

/// Null until the thread has called default_random().
thread_local const Random* default_stream = nullptr;

uint64_t first_seed_of_this_thread() {
  if (gettid() == getpid()) return 0;
  const std::scoped_lock lock(thread_seeds.mutex);
  // Inverted, or they would be the first numbers of the stream that was assigned.
  return random_at(~thread_seeds.source, thread_seeds.given++);
}

}  // namespace

Random& Random::operator=(const Random& other) {
  if (this == &other) return *this;
  seed_ = other.seed_;
  drawn_ = other.drawn_;
  if (this == default_stream) {
    const std::scoped_lock lock(thread_seeds.mutex);
    thread_seeds.source = seed_ + drawn_;
    thread_seeds.given = 0;
  }
  return *this;
}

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
  thread_local Random random(first_seed_of_this_thread());
  default_stream = &random;
  return random;
}

}  // namespace plumb
