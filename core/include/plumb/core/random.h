#pragma once

#include <cstdint>

namespace plumb {

/// The `index`-th number of the SplitMix64 stream that starts at `seed`. Also derives one seed from another.
constexpr uint64_t random_at(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Random numbers on the host. Unlike the standard distributions, they are the same with every library.
class Random {
 public:
  explicit Random(uint64_t seed) : seed_(seed) {}
  Random(const Random&) = default;
  /// See default_random().
  Random& operator=(const Random& other);

  uint64_t bits() { return random_at(seed_, drawn_++); }
  /// In [low, high).
  double uniform(double low = 0, double high = 1);
  double normal();
  /// In [0, limit).
  int64_t below(int64_t limit);

 private:
  uint64_t seed_;
  uint64_t drawn_ = 0;
};

/// The calling thread's stream, from which layers draw when they are given no other. Assign to it to reseed.
/// The main thread's starts as Random(0). Every other thread gets one of its own when it first asks, which
/// follows from the last such assignment in any thread, and from how many threads have asked since.
Random& default_random();

}  // namespace plumb
