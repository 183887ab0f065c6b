#include "cuda/context.h"
#include "cuda/gpu_memory.h"
#include "cuda/on_double.h"
#include "cuda/probes.h"

// The other tests are worth only as much as the double and the shim refuse.

namespace plumb::test {
namespace {

using namespace ::testing;
using cuda::check;
using cuda::runtime;

class Double : public OnDouble {
 protected:
  float* data() const { return static_cast<float*>(block_.get()); }

  std::array<float, 2> read() const {
    std::array<float, 2> values{};
    memory_->copy(values.data(), data(), sizeof(values));
    return values;
  }

  std::array<float, 2> run(const cuda::Entry<cuda::Destination>& kernel, int64_t blocks = 1) const {
    cuda::Context{.stream = stream_}.launch(kernel, blocks, {data()});
    return read();
  }

  const std::shared_ptr<cuda::GpuMemory> memory_ = cuda::GpuMemory::of(0);
  cudaStream_t stream_ = memory_->stream();
  const std::shared_ptr<void> block_ = memory_->allocate(2 * sizeof(float));
};

TEST_F(Double, HasEveryFunction) {
#define PLUMB_EXPECT(function) EXPECT_TRUE(table.function != nullptr) << #function;
  [](const cuda::Runtime& table) { PLUMB_RUNTIME_FUNCTIONS(PLUMB_EXPECT) }(runtime());
  [](const cuda::Libraries& table) {
    PLUMB_CUDNN_FUNCTIONS(PLUMB_EXPECT) PLUMB_CUBLAS_FUNCTIONS(PLUMB_EXPECT)
  }(cuda::libraries());
}

TEST_F(Double, SaysThatItIsOne) { EXPECT_THAT(cuda_device()->description(), HasSubstr("Test double")); }

using DoubleDeathTest = Double;

TEST_F(DoubleDeathTest, KeepsTheHostOutOfDeviceMemory) {
  if (!gpu::guards_device_memory()) GTEST_SKIP() << "this processor has no protection keys";
  EXPECT_DEATH(*static_cast<volatile float*>(data()) = 1, "");
}

TEST_F(Double, RefusesACopyPastAnAllocation) {
  EXPECT_THROW(check(runtime().cudaMemsetAsync(data(), 0, 9, stream_)), Error);
}

TEST_F(Double, ReadsPinnedMemoryWhenTheStreamRuns) {
  const auto pinned = cuda::make_handle(runtime().cudaMallocHost, runtime().cudaFreeHost, sizeof(float));
  float& value = *static_cast<float*>(pinned.get()) = 1;
  check(runtime().cudaMemcpyAsync(data(), &value, sizeof(float), cudaMemcpyHostToDevice, stream_));
  value = 2;
  EXPECT_THAT(read(), ElementsAre(2, IsNan()));
}

TEST_F(Double, ACaptureRunsNothingAndIsSpoiltByWhatItForbids) {
  void* block = nullptr;
  cudnnHandle_t handle = nullptr;
  const std::array<std::function<int()>, 4> forbidden{
      [&] { return runtime().cudaMalloc(&block, 4); },
      [&] { return runtime().cudaStreamSynchronize(stream_); },
      [&] { return runtime().cudaMemsetAsync(data(), 0, 4, nullptr); },
      [&] { return cuda::libraries().cudnnCreate(&handle); }};
  for (const auto& call : forbidden) {
    check(runtime().cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    check(runtime().cudaMemsetAsync(data(), 0, 4, stream_));
    EXPECT_NE(call(), 0);
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(runtime().cudaStreamEndCapture(stream_, &graph), cudaErrorStreamCaptureInvalidated);
    EXPECT_NE(runtime().cudaGetLastError(), cudaSuccess);
    EXPECT_THAT(read(), Each(IsNan()));
  }
}

TEST_F(Double, RefusesALaunchPastTheLimits) {
  EXPECT_THROW(run(cuda::unordered_read, 0), Error);
  EXPECT_THROW(run(cuda::unordered_read, int64_t{1} << 31), Error);
  EXPECT_THROW(run({cuda::unordered_read.function, 65, 1}), Error);
}

TEST_F(Double, HasBallotsAndAtomics) { EXPECT_EQ(run(cuda::count_every_third)[0], 22); }

TEST_F(Double, ReportsThreadsThatDiverge) {
  EXPECT_THAT([&] { run(cuda::barrier_for_some); }, ThrowsMessage<Error>(HasSubstr("only some threads")));
  EXPECT_THAT([&] { run(cuda::shuffle_for_some); }, ThrowsMessage<Error>(HasSubstr("only some lanes")));
}

TEST_F(Double, PoisonsSharedMemoryForEachBlock) {
  EXPECT_THAT(run(cuda::stale_shared_memory, 2), ElementsAre(1, IsNan()));
}

TEST_F(Double, ARaceShowsInOneOfTheTwoOrders) {
  EXPECT_EQ(run(cuda::unordered_read)[0], 1);
  shim::settings.reverse_order = true;
  EXPECT_THAT(run(cuda::unordered_read)[0], IsNan());
}

}  // namespace
}  // namespace plumb::test
