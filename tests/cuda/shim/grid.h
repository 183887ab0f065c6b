#pragma once

#include <cstddef>
#include <cstdint>

// Runs a CUDA kernel's source on the host: one block at a time, and one thread at a time, each as far as it
// can go. So a thread that lacks a barrier reads too early in one of the two orders.

namespace plumb::test::shim {

constexpr unsigned max_block_threads = 1024;
constexpr unsigned warp_lanes = 32;

/// What an Entry points to on the host.
struct Program {
  const char* name;
  void (*run)(const void* arguments);
  size_t argument_bytes;
  unsigned max_threads;
};

struct Settings {
  /// Of the threads in a block, and of the blocks.
  bool reverse_order = false;
  /// Plants a fault: __syncthreads does nothing.
  bool skip_barriers = false;
};
extern Settings settings;

/// Returns null, or what the kernel did wrong. Call it from one thread at a time.
const char* run_grid(const Program& program, unsigned blocks, unsigned threads, size_t shared_bytes,
                     const void* arguments);

// The rest is for kernels, by way of cuda_on_host.h.

struct Index {
  unsigned x;
};
extern Index thread_index, block_index, block_size, grid_size;
extern void* dynamic_shared;

/// Waits for the block, all of which must call from the same line.
void meet_block(int line);
/// Waits for the warp likewise. Returns each lane's value.
const uint64_t* meet_warp(int line, unsigned mask, uint64_t value);

/// Of 16 bytes, or of zeros if `from` is null. The place holds NaNs until the thread finishes its copies.
void start_copy(void* to, const void* from);
void finish_copies();

}  // namespace plumb::test::shim
