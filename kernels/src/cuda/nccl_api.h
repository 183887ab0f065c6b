#pragma once

#include <array>
#include <cuda_runtime_api.h>

// The part of NCCL 2 that Plumb calls. It is declared here, so that building needs no NCCL.

namespace plumb::cuda {

struct Nccl {
  struct Communicator;
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  static constexpr int success = 0;
  static constexpr int float32 = 7;
  static constexpr int sum = 0;

  int (*ncclGetUniqueId)(UniqueId*);
  int (*ncclCommInitRank)(Communicator**, int ranks, UniqueId, int rank);
  int (*ncclAllReduce)(const void* from, void* to, size_t count, int type, int op, Communicator*,
                       cudaStream_t);
  int (*ncclCommGetAsyncError)(Communicator*, int* status);
  int (*ncclCommAbort)(Communicator*);
  const char* (*ncclGetErrorString)(int status);
  const char* (*ncclGetLastError)(Communicator*);
};

/// Opens NCCL on the first call, in nvidia.cpp. Throws InputError if it cannot be found.
const Nccl& nccl();

}  // namespace plumb::cuda
