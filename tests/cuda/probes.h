#pragma once

#include "cuda/code/operands.h"

// Kernels that try out the shim, all but the first wrong on purpose. Each has 64 threads.

namespace plumb::cuda {

struct Destination {
  float* values;
};
/// Counts the threads whose index is a multiple of three, by ballots and atomics.
extern const Entry<Destination> count_every_third;
extern const Entry<Destination> barrier_for_some, shuffle_for_some;
/// Each block but the first reads shared memory that only the first wrote.
extern const Entry<Destination> stale_shared_memory;
/// The first thread writes 1 to shared memory, and the last reads it with no barrier between.
extern const Entry<Destination> unordered_read;

}  // namespace plumb::cuda
