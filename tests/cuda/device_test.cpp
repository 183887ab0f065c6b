#include <numeric>

#include "cuda/gpu_memory.h"
#include "cuda/on_double.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using namespace ::testing;
using CudaDevice = OnDouble;

AssertionResult refuses_gpu(int index, const std::vector<std::string>& words) {
  return refuses([&] { cuda_device({.index = index}); }, words);
}

TEST_F(CudaDevice, SaysThatThereIsNoDriver) {
  gpu::machine().driver_version = 0;
  EXPECT_FALSE(has_gpu());
  EXPECT_TRUE(refuses_gpu(0, {"no usable GPU", "driver", "not installed"}));
}

TEST_F(CudaDevice, SaysThatTheDriverIsOld) {
  gpu::machine().driver_version = 11080;
  EXPECT_TRUE(refuses_gpu(0, {"no usable GPU", "supports CUDA 11.8"}));
}

TEST_F(CudaDevice, SaysThatThereIsNoGpu) {
  EXPECT_TRUE(has_gpu());
  EXPECT_TRUE(refuses_gpu(1, {"no GPU 1", "sees 1"}));
  gpu::machine().gpus = 0;
  EXPECT_FALSE(has_gpu());
  EXPECT_TRUE(refuses_gpu(0, {"no usable GPU", "no CUDA-capable device"}));
}

TEST_F(CudaDevice, SaysThatTheGpuIsOld) {
  gpu::machine().architecture = 7;
  EXPECT_TRUE(refuses_gpu(0, {"compute capability 7.0", "8.0 or later"}));
}

TEST_F(CudaDevice, SaysThatALibraryIsMissing) {
  gpu::machine().has_libraries = false;
  EXPECT_TRUE(refuses_gpu(0, {"libcudnn"}));
}

TEST_F(CudaDevice, OutOfMemorySaysHowMuchWasNeededAndCanBeRecoveredFrom) {
  auto step = compile(cuda_device(), [](const Tensor& x) { return sum(x); });
  const Tensor ones = Tensor::full({1 << 19}, 1);
  gpu::machine().memory_bytes = 1 << 20;
  EXPECT_THAT([&] { step(ones); },
              ThrowsMessage<Error>(ContainsRegex("out of memory on GPU 0: [23] MiB were needed")));
  gpu::machine() = intact;
  EXPECT_EQ(step(ones).item(), 1 << 19);
}

TEST_F(CudaDevice, PeakMemoryIsTheMostHeldAtOnce) {
  // Not a device's, which other tests have used.
  const auto memory = std::make_shared<cuda::GpuMemory>(0);
  const std::shared_ptr<void> kept = memory->allocate(1000);
  for (const size_t bytes : {300, 200}) memory->allocate(bytes);
  EXPECT_EQ(memory->peak_bytes(), 1300U);

  const std::shared_ptr<Device> device = cuda_device();
  device->memory()->allocate(500);
  EXPECT_THAT(peak_gpu_bytes(*device), Optional(Ge(500U)));
  EXPECT_EQ(peak_gpu_bytes(*reference_device()), std::nullopt);
}

TEST_F(CudaDevice, UploadsKeepTheirValuesThoughPinnedBuffersAreReused) {
  const std::shared_ptr<Memory> memory = cuda_device()->memory();
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  const std::shared_ptr<void> block = memory->allocate(expected.size() * sizeof(int));
  for (const int value : expected) memory->copy(static_cast<int*>(block.get()) + value, &value, sizeof(int));
  std::vector<int> actual(expected.size());
  memory->copy(actual.data(), block.get(), actual.size() * sizeof(int));
  EXPECT_EQ(actual, expected);
}

}  // namespace
}  // namespace plumb::test
