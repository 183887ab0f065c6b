#pragma once

#include <cstdint>
#include <string>

#include "cuda/api.h"

// A test double of the CUDA runtime, cuDNN, cuBLASLt and NCCL, which runs everything on the host. It shows
// that Plumb keeps their documented contracts, and nothing of how a GPU behaves.

namespace plumb::test::gpu {

/// The machine that the double describes, and its tables of functions. A test may change any of it.
struct Machine {
  int driver_version = CUDART_VERSION;
  int gpus = 1;
  int architecture = 9;
  /// Few, so that small tensors already make kernels stride over their grid.
  int multiprocessors = 2;
  /// The most dynamic shared memory that a block can be allowed.
  size_t shared_bytes = 163 << 10;
  size_t memory_bytes = size_t{8} << 30;
  bool has_libraries = true;
  /// That of cuDNN's persistent RNN kernels, which here is always the most that a GPU's can be.
  double persistent_tanh_error = 0x1p-11;
  cuda::Runtime runtime{};
  cuda::Libraries libraries{};
};
Machine& machine();

struct Counters {
  /// Kernels, library calls and copies that the host queued one by one.
  int64_t launches = 0;
  int64_t graph_launches = 0;
  /// Waits for all of a stream's work.
  int64_t synchronizations = 0;
  /// Of device or pinned memory.
  int64_t allocations = 0;
};
Counters& counters();

/// Whether the host crashes when it touches device memory, which takes a processor with protection keys.
bool guards_device_memory();

}  // namespace plumb::test::gpu
