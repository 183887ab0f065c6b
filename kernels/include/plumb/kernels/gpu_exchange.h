#pragma once

#include <span>

#include "plumb/core/device.h"
#include "plumb/core/ops/collective.h"

namespace plumb {

/// The GPUs that this process sees.
int gpu_count();

/// How the hosts of several GPUs find and wait for each other.
struct Rendezvous {
  int rank;
  int ranks;
  /// From rank 0.
  std::function<void(std::span<std::byte>)> broadcast;
  /// Returns once the function gives true, and throws if the job has failed.
  std::function<void(const std::function<bool()>&)> wait_until;
};

/// Sums between GPUs, by NCCL on a stream of its own. Every rank must call it, each with another GPU.
/// Throws InputError if NCCL is not installed.
std::shared_ptr<Exchange> gpu_exchange(const Device& device, const Rendezvous& rendezvous);

}  // namespace plumb
