#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

#include "collective.h"
#include "cuda/branches.h"
#include "cuda/chooser.h"
#include "cuda/gpu_memory.h"
#include "cuda/kernels.h"
#include "cuda/passes/passes.h"
#include "plumb/core/ops/collective.h"
#include "plumb/kernels/gpu_exchange.h"

namespace plumb {
namespace cuda {
namespace {

struct GpuCount {
  cudaError_t status;
  /// 0 unless the driver could count them.
  int count;
};

GpuCount count_gpus() {
  int count = 0;
  const cudaError_t status = runtime().cudaGetDeviceCount(&count);
  runtime().cudaGetLastError();
  return {status, status == cudaSuccess ? count : 0};
}

constexpr int oldest_architecture = 8;

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

/// Throws InputError, saying why, unless that GPU is there and can run our kernels.
cudaDeviceProp usable_gpu(int index) {
  int driver = 0;
  check(runtime().cudaDriverGetVersion(&driver));
  if (driver == 0) throw InputError("no usable GPU: NVIDIA's driver (libcuda.so.1) is not installed");
  const auto [status, count] = count_gpus();
  if (status != cudaSuccess) {
    throw InputError(fmt::format("no usable GPU: {} (the driver supports CUDA {}, and this build uses {})",
                                 runtime().cudaGetErrorString(status), version_text(driver),
                                 version_text(CUDART_VERSION)));
  }
  if (index < 0 || index >= count)
    throw InputError(fmt::format("there is no GPU {}: this process sees {}, counted from 0", index, count));
  cudaDeviceProp gpu{};
  check(runtime().cudaGetDeviceProperties(&gpu, index));
  if (gpu.major < oldest_architecture) {
    throw InputError(
        fmt::format("no usable GPU: {} has compute capability {}.{}, and Plumb needs {}.0 or later", gpu.name,
                    gpu.major, gpu.minor, oldest_architecture));
  }
  return gpu;
}

std::string describe(const cudaDeviceProp& gpu, Kernels kernels) {
  int driver = 0;
  check(runtime().cudaDriverGetVersion(&driver));
  return fmt::format("{} (sm_{}{}, {} SMs), {} kernels, driver {}, CUDA {}, cuDNN {}, cuBLASLt {}", gpu.name,
                     gpu.major, gpu.minor, gpu.multiProcessorCount,
                     kernels == Kernels::tuned ? "tuned" : "library", version_text(driver),
                     version_text(CUDART_VERSION), libraries().cudnnGetVersion(),
                     libraries().cublasLtGetVersion());
}

void enqueue(const Launch& launch) {
  struct Range {
    explicit Range(const char* name) { nvtxRangePushA(name); }
    ~Range() { nvtxRangePop(); }
  };
  const Range range(fmt::format("{}: {}", launch.node.op.name(), launch.kernel.name).c_str());
  launch.kernel.enqueue(launch.operands);
}

class GpuDevice final : public Device {
 public:
  GpuDevice(const CudaOptions& options, const cudaDeviceProp& gpu)
      : options_(options),
        description_(describe(gpu, options.kernels)),
        gpu_(GpuMemory::of(options.index)),
        memory_(gpu_),
        chooser_(description_, default_cache_folder(), options.kernels == Kernels::tuned) {
    const Turn turn(*gpu_);
    cudnn_ = make_handle(libraries().cudnnCreate, libraries().cudnnDestroy);
    cublas_ = make_handle(libraries().cublasLtCreate, libraries().cublasLtDestroy);
    check(libraries().cudnnSetStream(cudnn_.get(), gpu_->stream()));
    context_ = {gpu_->stream(), cudnn_.get(), cublas_.get(), gpu.multiProcessorCount,
                gpu.sharedMemPerBlockOptin};
  }
  ~GpuDevice() override { runtime().cudaStreamSynchronize(gpu_->stream()); }

  std::string description() const override { return description_; }
  const std::shared_ptr<Memory>& memory() const override { return memory_; }

  std::vector<std::string> notices() const override {
    const Turn turn(*gpu_);
    std::vector<std::string> all = chooser_.failures();
    all.insert(all.end(), capture_failures_.begin(), capture_failures_.end());
    return all;
  }

  KernelChoices choices() const {
    const Turn turn(*gpu_);
    return chooser_.choices();
  }

  void prefer(const KernelChoices& preferred) {
    const Turn turn(*gpu_);
    chooser_.prefer(preferred);
  }

  bool fuses(const Node& node) const override {
    return options_.kernels == Kernels::tuned && fuses_on_gpu(node);
  }

  Graph rewrite(Graph graph) const override {
    if (options_.kernels == Kernels::library) return graph;
    const Turn turn(*gpu_);
    return rewrite_for_gpu(std::move(graph), *this, context_);
  }

  std::vector<Kernel> candidates(const Node& node) const override {
    if (node.uses(DType::float64)) return {};
    const auto copy = [gpu = gpu_](void* to, const void* from, size_t bytes) { gpu->copy(to, from, bytes); };
    if (std::optional<Kernel> collective = collective_kernel(node, copy)) return {std::move(*collective)};
    const Turn turn(*gpu_);
    return kernels_for(node, context_);
  }

  int reuse_delay(size_t bytes) const override {
    return options_.kernels == Kernels::tuned ? reuse_delay_for_branches(bytes) : 0;
  }

  Replay record(std::vector<Launch> launches) override { return replay_of({std::move(launches)}); }
  Replay record_again(std::vector<Launch> launches) override {
    return replay_of({std::move(launches), /*runs=*/1});
  }

  void synchronize() override {
    const Turn turn(*gpu_);
    check(runtime().cudaStreamSynchronize(gpu_->stream()));
  }

  std::vector<double> time_each(const std::vector<Launch>& launches) override {
    const Turn turn(*gpu_);
    std::vector<Handle<cudaEvent_t>> marks(launches.size() + 1);
    for (auto& mark : marks)
      mark = make_handle(runtime().cudaEventCreateWithFlags, runtime().cudaEventDestroy, cudaEventDefault);
    const auto enqueue_all = [&](unsigned flags) {
      for (size_t index = 0; index < marks.size(); ++index) {
        check(runtime().cudaEventRecordWithFlags(marks[index].get(), gpu_->stream(), flags));
        if (index < launches.size()) enqueue(launches[index]);
      }
    };
    // Launched one by one, a small kernel would wait for the host. Sums between ranks are captured only by
    // all ranks at once.
    Handle<cudaGraphExec_t> graph;
    const auto is_sum = [](const Launch& launch) { return launch.node.op.is<ops::StartSum>(); };
    if (options_.graphs && std::ranges::none_of(launches, is_sum)) {
      const size_t earlier_failures = capture_failures_.size();
      graph = capture([&] { enqueue_all(cudaEventRecordExternal); });
      capture_failures_.resize(earlier_failures);
    }
    if (graph) {
      check(runtime().cudaGraphLaunch(graph.get(), gpu_->stream()));
    } else {
      enqueue_all(cudaEventRecordDefault);
    }
    synchronize();
    std::vector<double> seconds;
    for (size_t index = 0; index < launches.size(); ++index) {
      float milliseconds = 0;
      check(runtime().cudaEventElapsedTime(&milliseconds, marks[index].get(), marks[index + 1].get()));
      seconds.push_back(milliseconds / 1e3);
    }
    return seconds;
  }

 private:
  class Turn {
   public:
    explicit Turn(GpuMemory& gpu) : lock_(gpu.turn()), use_(gpu.index()) {}

   private:
    std::scoped_lock<std::recursive_mutex> lock_;
    UseGpu use_;
  };

  struct Recording {
    std::vector<Launch> launches;
    int64_t runs = 0;
    Handle<cudaGraphExec_t> graph{};
    /// Of its sums, if it has any, and the layout that the runs were counted in.
    const Exchange* exchange = nullptr;
    std::optional<int64_t> layout{};
  };

  Kernel pick(const Node& node, std::vector<Kernel> kernels) const override {
    // A trial would need the other ranks to take part.
    if (node.op.is<ops::StartSum, ops::FinishSum>()) return std::move(kernels.front());
    const Turn turn(*gpu_);
    // Trying kernels runs them, on operands of their own.
    auto& self = const_cast<GpuDevice&>(*this);
    const size_t earlier_failures = capture_failures_.size();
    Kernel kernel = chooser_.choose(self, node, std::move(kernels));
    // A trial that could not be captured is no step of the user's.
    self.capture_failures_.resize(earlier_failures);
    return kernel;
  }

  Replay replay_of(Recording made) {
    for (const Launch& launch : made.launches) {
      if (const auto* sum = launch.node.op.as<ops::StartSum>()) made.exchange = sum->exchange.get();
    }
    return [this, recording = std::move(made)]() mutable { replay(recording); };
  }

  /// A sum between ranks goes on after its launch, in memory that the launch does not name.
  bool has_branches(const Recording& recording) const {
    return options_.kernels == Kernels::tuned && recording.exchange == nullptr;
  }

  void replay(Recording& recording) {
    const Turn turn(*gpu_);
    const Exchange* exchange = recording.exchange;
    if (exchange != nullptr && (!exchange->layout || exchange->layout != recording.layout)) {
      recording.layout = exchange->layout;
      recording.graph = nullptr;
      recording.runs = 0;
    }
    // The first run is eager, and a real one: the libraries set themselves up in it, which a capture forbids.
    if (++recording.runs == 2 && options_.graphs) {
      recording.graph = capture([&] {
        if (has_branches(recording)) return capture_in_branches(gpu_->stream(), recording.launches, enqueue);
        std::ranges::for_each(recording.launches, enqueue);
      });
      // The other ranks may have theirs, and NCCL cannot mix the two ways.
      if (!recording.graph && exchange != nullptr) throw Error(capture_failures_.back());
    }
    if (recording.graph) return check(runtime().cudaGraphLaunch(recording.graph.get(), gpu_->stream()));
    for (const Launch& launch : recording.launches) enqueue(launch);
  }

  /// Null if it cannot be done. A capture runs nothing, so the launches can still be enqueued one by one.
  Handle<cudaGraphExec_t> capture(const std::function<void()>& enqueue_all) {
    check(runtime().cudaStreamBeginCapture(gpu_->stream(), cudaStreamCaptureModeThreadLocal));
    std::exception_ptr failure;
    try {
      enqueue_all();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t raw = nullptr;
    const cudaError_t ended = runtime().cudaStreamEndCapture(gpu_->stream(), &raw);
    const std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)> graph(raw, runtime().cudaGraphDestroy);
    try {
      if (failure) std::rethrow_exception(failure);
      check(ended);
      return make_handle(runtime().cudaGraphInstantiateWithFlags, runtime().cudaGraphExecDestroy, graph.get(),
                         0ULL);
    } catch (const Error& error) {
      runtime().cudaGetLastError();
      capture_failures_.push_back(
          fmt::format("a step is not replayed as a CUDA graph, and so is slower: {}", error.what()));
      return nullptr;
    }
  }

  CudaOptions options_;
  std::string description_;
  std::shared_ptr<GpuMemory> gpu_;
  std::shared_ptr<Memory> memory_;
  Handle<cudnnHandle_t> cudnn_;
  Handle<cublasLtHandle_t> cublas_;
  Context context_;
  mutable Chooser chooser_;
  std::vector<std::string> capture_failures_;
};

}  // namespace
}  // namespace cuda

bool has_gpu() {
  int driver = 0;
  cuda::runtime().cudaDriverGetVersion(&driver);
  const auto [status, count] = cuda::count_gpus();
  // A driver that is too old or broken counts no GPUs, but the user should hear why.
  return status == cudaSuccess ? count > 0 : driver != 0 && status != cudaErrorNoDevice;
}

int gpu_count() { return cuda::count_gpus().count; }

std::optional<size_t> peak_gpu_bytes(const Device& device) {
  const auto memory = std::dynamic_pointer_cast<cuda::GpuMemory>(device.memory());
  if (!memory) return std::nullopt;
  return memory->peak_bytes();
}

std::optional<size_t> free_gpu_bytes(const Device& device) {
  const auto memory = std::dynamic_pointer_cast<cuda::GpuMemory>(device.memory());
  if (!memory) return std::nullopt;
  return memory->free_bytes();
}

KernelChoices kernel_choices(const Device& device) {
  const auto* gpu = dynamic_cast<const cuda::GpuDevice*>(&device);
  return gpu != nullptr ? gpu->choices() : KernelChoices();
}

void prefer_kernels(Device& device, const KernelChoices& choices) {
  if (auto* gpu = dynamic_cast<cuda::GpuDevice*>(&device)) gpu->prefer(choices);
}

std::shared_ptr<Device> cuda_device(const CudaOptions& options) {
  return std::make_shared<cuda::GpuDevice>(options, cuda::usable_gpu(options.index));
}

}  // namespace plumb
