#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/api.h"
#include "plumb/core/shape.h"

// What the parts of the double share. A part writes each NVIDIA function as one that returns nothing and
// throws Refusal, and puts it in the table with implement(). It checks and copies its arguments when called,
// and touches device memory only in the work that it submits.

namespace plumb::test::gpu {

struct Refusal {
  /// A cudaError_t, cudnnStatus_t or cublasStatus_t.
  int status;
  std::string reason;
};

constexpr int bad_param = CUDNN_STATUS_BAD_PARAM;
constexpr int not_supported = CUDNN_STATUS_NOT_SUPPORTED;

inline void require(bool condition, int status, std::string_view reason) {
  if (!condition) throw Refusal{status, std::string(reason)};
}

/// Runs `call` under the double's one lock. Returns 0, which is success in every library, or what it refused.
int answer(const std::function<void()>& call, bool is_runtime);
/// Why this thread's last call was refused.
const char* last_reason();

template <auto function, class Status, class... Parameters>
void implement(Status (*&slot)(Parameters...)) {
  slot = [](Parameters... arguments) {
    const auto call = [&] { function(arguments...); };
    return static_cast<Status>(answer(std::cref(call), std::is_same_v<Status, cudaError_t>));
  };
}

// Streams, in streams.cpp.

/// Queues work, or adds it to the graph being captured. Work that throws Refusal fails the next wait.
void submit(cudaStream_t stream, int status_if_refused, std::function<void()> work);
/// Refuses, and spoils the capture, if this thread is capturing.
void forbid_in_capture(std::string_view what, int status);
void finish_all_streams();

// Memory, in memory.cpp.

/// While it lives, this thread may touch device memory.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

/// Refuses unless the bytes lie in one device allocation, and start at a multiple of `alignment`.
void require_on_device(const void* address, size_t bytes, size_t alignment, int status,
                       std::string_view name);
/// Fills scratch memory with bytes that are NaN in every floating type.
void scribble(void* address, size_t bytes);

// Numbers, in numbers.cpp.

double read(const void* data, DType type, int64_t index);
void write(void* data, DType type, int64_t index, double value);
double rounded_to(DType type, double value);
double rounded_to_tf32(double value);
/// Refuses a type that is not float32, float16 or bfloat16.
DType type_of(cudnnDataType_t type);

// The parts, each in the file of its name.

void add_memory(cuda::Runtime& table);
void add_streams(cuda::Runtime& table);
void add_cublas_lt(cuda::Libraries& table);
void add_cudnn_backend(cuda::Libraries& table);
/// With the tensor descriptors of the legacy API, which nothing else uses.
void add_cudnn_rnn(cuda::Libraries& table);

}  // namespace plumb::test::gpu

struct cudnnContext {
  cudaStream_t stream = nullptr;
};
