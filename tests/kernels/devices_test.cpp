#include "plumb/kernels/devices.h"

#include <cblas.h>
#include <thread>

#include "cpu/library/blas.h"
#include "kernels/devices_under_test.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/matmul.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using ::testing::HasSubstr;

std::shared_ptr<Device> library() { return cpu_device({.kernels = Kernels::library, .threads = 2}); }

/// Squares a matrix again and again on each device, all at the same time, and checks every result.
void multiply_at_once(const std::vector<std::shared_ptr<Device>>& devices) {
  std::vector<std::jthread> callers;
  callers.reserve(devices.size());
  for (const std::shared_ptr<Device>& device : devices) {
    callers.emplace_back([device, value = static_cast<double>(callers.size() + 1)] {
      auto square = compile(device, [](const Tensor& x) { return matmul(x, x); });
      const Tensor expected = Tensor::full({96, 96}, 96 * value * value);
      for (int count = 0; count < 30; ++count)
        ASSERT_TRUE(same_bits(square(Tensor::full({96, 96}, value)), expected));
    });
  }
}

TEST(CpuDevice, RefusesAThreadCountOutOfRange) {
  EXPECT_TRUE(refuses([] { cpu_device({.threads = -1}); }, {"threads", "-1"}));
  EXPECT_TRUE(refuses([] { cpu_device({.threads = CpuOptions::max_threads + 1}); }, {"threads", "1025"}));
}

TEST(CpuDevice, RefusesFloat64InsteadOfFallingBack) {
  for (const NamedDevice& named : devices_under_test()) {
    const DeviceScope scope(named.device);
    EXPECT_TRUE(refuses([] { relu(Tensor::zeros({3}, DType::float64)); }, {"no kernel", "float64"})) << named;
  }
}

TEST(CpuDevice, ServesSeveralCallersAtOnce) {
  for (const NamedDevice& named : devices_under_test()) multiply_at_once({named.device, named.device});
}

TEST(LibraryDevice, NamesTheCoreThatOpenBlasChose) {
  EXPECT_THAT(library()->description(), HasSubstr(openblas_get_corename()));
  EXPECT_THAT(library()->description(), HasSubstr("2 threads"));
}

TEST(LibraryDevice, BuildsEigenForTheProcessor) {
  EXPECT_THAT(library()->description(), HasSubstr("Eigen for " + cpu_support().instruction_set));
}

TEST(LibraryDevice, FlagsAnOpenBlasWithOlderKernelsThanTheProcessorAllows) {
  using cpu::library::old_blas_kernels;
  EXPECT_THAT(old_blas_kernels("Prescott", "AVX2").value_or(""), HasSubstr("OPENBLAS_CORETYPE=Haswell"));
  EXPECT_THAT(old_blas_kernels("ZEN", "AVX-512").value_or(""), HasSubstr("OPENBLAS_CORETYPE=SkylakeX"));
  EXPECT_FALSE(old_blas_kernels("Zen", "AVX2"));
  EXPECT_FALSE(old_blas_kernels("Cooperlake", "AVX-512"));
  EXPECT_FALSE(old_blas_kernels("Nehalem", "SSE2"));
}

TEST(LibraryDevice, HoldsOpenBlasAtOneThreadOnlyDuringAReplay) {
  const int original = openblas_get_num_threads();
  openblas_set_num_threads(3);
  // A build of OpenBLAS without threads stays at one.
  const int callers_choice = openblas_get_num_threads();

  int during = 0;
  const Kernel spy{"spy", 0, [&](const Operands&) { during = openblas_get_num_threads(); }};
  const std::shared_ptr<Device> device = library();
  device->record({{{ops::MatMul{}, {}, {}}, spy, {}}})();
  EXPECT_EQ(during, 1);
  EXPECT_EQ(openblas_get_num_threads(), callers_choice);

  multiply_at_once({library(), library(), library()});
  EXPECT_EQ(openblas_get_num_threads(), callers_choice);

  const DeviceScope scope(device);
  EXPECT_THROW(cross_entropy(Tensor::zeros({1, 2}), integers({1}, {2})), InputError);
  EXPECT_EQ(openblas_get_num_threads(), callers_choice);
  openblas_set_num_threads(original);
}

TEST(LibraryDevice, RefusesSizesThatBlasCannotTake) {
  if (sizeof(blasint) > 4) GTEST_SKIP() << "this OpenBLAS takes 64-bit sizes";
  const TensorType row{{1, int64_t{1} << 31}, DType::float32};
  const Graph graph = trace([](const Tensors& in) { return Tensors{linear(in[0], in[1])}; }, {row, row});
  EXPECT_TRUE(refuses([&] { make_plan(graph, *library()); }, {"2147483648", "BLAS"}));
}

}  // namespace
}  // namespace plumb::test
