#include "cuda/double/double.h"

#include <array>
#include <fmt/core.h>
#include <mutex>
#include <utility>

#include "cuda/double/frame.h"
#include "plumb/core/error.h"

namespace plumb::test::gpu {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local std::array<char, 512> reason{};
thread_local int current_gpu = 0;

void count_gpus(int* count) {
  require(machine().driver_version / 1000 >= CUDART_VERSION / 1000, cudaErrorInsufficientDriver,
          "CUDA driver version is insufficient for CUDA runtime version");
  require(machine().gpus > 0, cudaErrorNoDevice, "no CUDA-capable device is detected");
  *count = machine().gpus;
}

void require_gpu(int index) {
  require(index >= 0 && index < machine().gpus, cudaErrorInvalidDevice, "invalid device ordinal");
}

void describe_gpu(cudaDeviceProp* gpu, int index) {
  require_gpu(index);
  *gpu = {};
  std::string_view("Test double, not a GPU").copy(gpu->name, sizeof(gpu->name) - 1);
  gpu->major = machine().architecture;
  gpu->totalGlobalMem = machine().memory_bytes;
  gpu->multiProcessorCount = machine().multiprocessors;
  gpu->sharedMemPerBlockOptin = machine().shared_bytes;
}

void get_gpu(int* index) { *index = current_gpu; }

void set_gpu(int index) {
  require_gpu(index);
  current_gpu = index;
}

void get_driver_version(int* version) { *version = machine().driver_version; }
void get_runtime_version(int* version) { *version = CUDART_VERSION; }

void create_cudnn(cudnnHandle_t* handle) {
  forbid_in_capture("cudnnCreate", CUDNN_STATUS_INTERNAL_ERROR);
  *handle = new cudnnContext;
}

void destroy_cudnn(cudnnHandle_t handle) { delete handle; }
void set_cudnn_stream(cudnnHandle_t handle, cudaStream_t stream) { handle->stream = stream; }

Machine make_machine() {
  Machine made;
  cuda::Runtime& runtime = made.runtime;
  implement<get_driver_version>(runtime.cudaDriverGetVersion);
  implement<get_runtime_version>(runtime.cudaRuntimeGetVersion);
  implement<count_gpus>(runtime.cudaGetDeviceCount);
  implement<describe_gpu>(runtime.cudaGetDeviceProperties);
  implement<get_gpu>(runtime.cudaGetDevice);
  implement<set_gpu>(runtime.cudaSetDevice);
  runtime.cudaGetErrorString = [](cudaError_t) { return last_reason(); };
  runtime.cudaGetLastError = [] { return std::exchange(last_error, cudaSuccess); };
  add_memory(runtime);
  add_streams(runtime);

  cuda::Libraries& libraries = made.libraries;
  implement<create_cudnn>(libraries.cudnnCreate);
  implement<destroy_cudnn>(libraries.cudnnDestroy);
  implement<set_cudnn_stream>(libraries.cudnnSetStream);
  libraries.cudnnGetVersion = []() -> size_t { return CUDNN_VERSION; };
  libraries.cudnnGetErrorString = [](cudnnStatus_t) { return "refused:"; };
  libraries.cudnnGetLastErrorString = [](char* text, size_t size) {
    *fmt::format_to_n(text, size - 1, "{}", last_reason()).out = 0;
  };
  add_cudnn_backend(libraries);
  add_cudnn_rnn(libraries);
  add_cublas_lt(libraries);
  return made;
}

}  // namespace

const char* last_reason() { return reason.data(); }

int answer(const std::function<void()>& call, bool is_runtime) {
  static std::recursive_mutex mutex;
  const std::scoped_lock lock(mutex);
  try {
    call();
    return 0;
  } catch (const Refusal& refusal) {
    *fmt::format_to_n(reason.data(), reason.size() - 1, "{}", refusal.reason).out = 0;
    if (is_runtime) last_error = static_cast<cudaError_t>(refusal.status);
    return refusal.status;
  }
}

Machine& machine() {
  static Machine the_machine = make_machine();
  return the_machine;
}

Counters& counters() {
  static Counters the_counters;
  return the_counters;
}

}  // namespace plumb::test::gpu

namespace plumb::cuda {

const Runtime& runtime() { return test::gpu::machine().runtime; }

const Libraries& libraries() {
  if (!test::gpu::machine().has_libraries) throw InputError("libcudnn.so.9: cannot open shared object file");
  return test::gpu::machine().libraries;
}

}  // namespace plumb::cuda
