#include "plumb/kernels/gpu_exchange.h"

#include <fmt/core.h>
#include <future>
#include <thread>
#include <utility>

#include "cuda/gpu_memory.h"
#include "cuda/nccl_api.h"

namespace plumb {
namespace cuda {
namespace {

Handle<cudaEvent_t> make_event(unsigned flags) {
  return make_handle(runtime().cudaEventCreateWithFlags, runtime().cudaEventDestroy, flags);
}

/// Its stream forks from the device's and joins it again by events, so a capture takes both in.
class NcclExchange final : public Exchange {
 public:
  NcclExchange(std::shared_ptr<GpuMemory> gpu, const Rendezvous& rendezvous)
      : gpu_(std::move(gpu)), wait_until_(rendezvous.wait_until) {
    const UseGpu use(gpu_->index());
    stream_ =
        make_handle(runtime().cudaStreamCreateWithFlags, runtime().cudaStreamDestroy, cudaStreamNonBlocking);
    handover_ = make_event(cudaEventDisableTiming);
    // A rank without NCCL fails here, while the others can still hear of it.
    const Nccl& library = nccl();
    Nccl::UniqueId id{};
    if (rendezvous.rank == 0) check_nccl(library.ncclGetUniqueId(&id));
    rendezvous.broadcast(std::as_writable_bytes(std::span(id.bytes)));
    check_nccl(library.ncclCommInitRank(&communicator_, rendezvous.ranks, id, rendezvous.rank));
  }
  ~NcclExchange() override {
    abandon();
    aborted_.wait_for(std::chrono::seconds(5));
  }

  void start(const float* values, float* sums, int64_t count) override {
    hand_over(gpu_->stream(), stream_.get());
    check_nccl(
        nccl().ncclAllReduce(values, sums, count, Nccl::float32, Nccl::sum, communicator_, stream_.get()));
  }

  /// Waits for all that was started, since a stream keeps its order.
  void finish(const float* /*sums*/) override {
    if (finishes_ == marks_.size())
      marks_.push_back({make_event(cudaEventDefault), make_event(cudaEventDefault)});
    const Marks& marks = marks_[finishes_++];
    mark(marks.before);
    hand_over(stream_.get(), gpu_->stream());
    mark(marks.after);
  }

  void end_step(Times& times) override {
    const UseGpu use(gpu_->index());
    try {
      wait_until_([&] { return is_idle(); });
    } catch (const Error&) {
      // Otherwise its kernels would wait for the lost rank for ever, and so would freeing any memory.
      abandon();
      throw;
    }
    finishes_ = 0;
    times.blocked.clear();
    for (const Marks& marks : marks_) {
      float milliseconds = 0;
      check(runtime().cudaEventElapsedTime(&milliseconds, marks.before.get(), marks.after.get()));
      times.blocked.push_back(milliseconds / 1000);
    }
  }

 private:
  struct Marks {
    Handle<cudaEvent_t> before, after;
  };

  void check_nccl(int status) const {
    if (status == Nccl::success) return;
    throw Error(fmt::format("NCCL failed on GPU {}: {}: {}", gpu_->index(), nccl().ncclGetErrorString(status),
                            nccl().ncclGetLastError(communicator_)));
  }

  void hand_over(cudaStream_t from, cudaStream_t to) const {
    check(runtime().cudaEventRecord(handover_.get(), from));
    check(runtime().cudaStreamWaitEvent(to, handover_.get(), 0));
  }

  /// In a graph, only an external event is recorded at each launch, and so can be timed.
  void mark(const Handle<cudaEvent_t>& event) const {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    check(runtime().cudaStreamIsCapturing(gpu_->stream(), &capture));
    const bool is_external = capture != cudaStreamCaptureStatusNone;
    check(runtime().cudaEventRecordWithFlags(event.get(), gpu_->stream(),
                                             is_external ? cudaEventRecordExternal : cudaEventRecordDefault));
  }

  bool is_idle() const {
    int failure = Nccl::success;
    check_nccl(nccl().ncclCommGetAsyncError(communicator_, &failure));
    check_nccl(failure);
    const cudaError_t status = runtime().cudaStreamQuery(gpu_->stream());
    if (status != cudaErrorNotReady) check(status);
    return status == cudaSuccess;
  }

  /// Aborting frees NCCL's kernels at once, but returns only when the graphs that hold them are gone, and may
  /// wait for other ranks. So it has a thread of its own.
  void abandon() {
    if (communicator_ == nullptr) return;
    std::packaged_task<int(Nccl::Communicator*)> aborting(nccl().ncclCommAbort);
    aborted_ = aborting.get_future();
    std::thread(std::move(aborting), std::exchange(communicator_, nullptr)).detach();
  }

  std::shared_ptr<GpuMemory> gpu_;
  std::function<void(const std::function<bool()>&)> wait_until_;
  Handle<cudaStream_t> stream_;
  Handle<cudaEvent_t> handover_;
  Nccl::Communicator* communicator_ = nullptr;
  std::future<int> aborted_;
  /// For each finish() of a step. Replays record them again with no call here.
  std::vector<Marks> marks_;
  size_t finishes_ = 0;
};

}  // namespace
}  // namespace cuda

std::shared_ptr<Exchange> gpu_exchange(const Device& device, const Rendezvous& rendezvous) {
  auto gpu = std::dynamic_pointer_cast<cuda::GpuMemory>(device.memory());
  if (!gpu) throw InputError(fmt::format("NCCL needs a GPU, not {}", device.description()));
  return std::make_shared<cuda::NcclExchange>(std::move(gpu), rendezvous);
}

}  // namespace plumb
