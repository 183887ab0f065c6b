#include <gmock/gmock.h>

#include "cuda/api.h"
#include "plumb/core/error.h"
#include "plumb/kernels/devices.h"

namespace plumb::cuda {
namespace {

using namespace ::testing;

TEST(NvidiaLibraries, LoadAndMatchTheHeaders) {
  EXPECT_EQ(libraries().cudnnGetVersion() / 10'000, CUDNN_MAJOR);
  EXPECT_EQ(libraries().cublasLtGetVersion() / 10'000, CUBLAS_VER_MAJOR);
}

TEST(NvidiaLibraries, WithoutAGpuTheDeviceSaysWhy) {
  if (has_gpu()) GTEST_SKIP() << "there is a GPU";
  EXPECT_THAT([] { cuda_device(); }, ThrowsMessage<InputError>(ContainsRegex("no usable GPU: .*driver")));
}

}  // namespace
}  // namespace plumb::cuda
