#include <fmt/core.h>

#include "cuda/on_double.h"
#include "cuda/tiles.h"
#include "kernels/devices_under_test.h"
#include "verify/case_check.h"

namespace plumb::test {
namespace {

using namespace ::testing;
using verify::Case;

/// Those of both paths, with the threads in both orders.
std::vector<std::string> failures_of(const Case& row, Precision precision) {
  verify::CaseCheck check(row, precision);
  std::vector<std::string> failures;
  for (const NamedDevice& named : devices_under_test()) {
    for (const bool reverse : {true, false}) {
      shim::settings.reverse_order = reverse;
      const size_t known = named.device->notices().size();
      std::vector<std::string> found = check.on(*named.device).failures;
      // A kernel that cannot be captured still gives the right result.
      const std::vector<std::string> notices = named.device->notices();
      found.insert(found.end(), notices.begin() + known, notices.end());
      for (const std::string& failure : found)
        failures.push_back(
            fmt::format("{}, {}: {}", named.name, reverse ? "in reverse" : "forward", failure));
    }
  }
  return failures;
}

class OpCase : public OnDouble, public WithParamInterface<std::tuple<Case, Precision>> {};

TEST_P(OpCase, EveryKernelMatchesTheReference) {
  EXPECT_THAT(std::apply(failures_of, GetParam()), IsEmpty());
}

std::vector<std::tuple<Case, Precision>> cases_in_each_precision() {
  std::vector<std::tuple<Case, Precision>> all;
  for (const Case& row : verify::all_cases()) {
    // A graph with no weights in it is the same in a pure precision as in its mixed one.
    for (const Precision precision : {Precision::fp32, Precision::mixed_bf16, Precision::mixed_fp16})
      all.emplace_back(row, precision);
    // TF32 changes only what the libraries are allowed, whatever the size.
    if (row.is_small()) all.emplace_back(row, Precision::tf32);
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(, OpCase, ValuesIn(cases_in_each_precision()), [](const auto& test) {
  std::string name = fmt::format("{}_{}", std::get<0>(test.param).name, name_of(std::get<1>(test.param)));
  std::ranges::replace(name, '-', '_');
  return name;
});

using ManyMultiprocessors = OnDouble;

TEST_F(ManyMultiprocessors, SmallMapsAreCutIntoNarrowStrips) {
  gpu::machine().multiprocessors = 132;
  const std::shared_ptr<Device> device = cuda_device();
  for (const Shape& x : {Shape{150, 40}, Shape{1100, 24}}) {
    const Shape channels{x[1]};
    const Case row{"norm",
                   {verify::normal(x), verify::normal(channels), verify::normal(channels),
                    verify::normal(channels).as(verify::Input::state),
                    verify::uniform(channels, 1, 2).as(verify::Input::state)},
                   [](const Tensors& in) {
                     return Tensors{batch_norm(in[0], in[1], in[2], in[3], in[4], {.training = true})};
                   }};
    for (const Precision precision : {Precision::fp32, Precision::mixed_bf16})
      EXPECT_THAT(verify::CaseCheck(row, precision).on(*device).failures, IsEmpty());
  }
  const cuda::ColumnTiling deep =
      cuda::column_tiling({64 * 4 * 4, 512, cuda::Packing::of(DType::bfloat16), 2}, 132, 1);
  EXPECT_EQ(deep.pass, cuda::ColumnTiling::whole);
  EXPECT_EQ(deep.strips, 64);
}

using Verifying = OnDouble;

TEST_F(Verifying, AllocatesLittleAndWaitsFourTimesForAKernel) {
  const std::shared_ptr<Device> device = cuda_device();
  int64_t kernels = 0;
  const auto verify_some = [&] {
    verify_kernels(*device, {.filter = "pool", .small = true, .sample = 10}, [&](const CaseReport& report) {
      EXPECT_EQ(report.total, 10);
      EXPECT_THAT(report.failures, IsEmpty());
      kernels += report.kernels;
    });
  };
  // The pinned buffers are made at their first use.
  verify_some();
  kernels = 0;
  gpu::counters() = {};
  verify_some();
  EXPECT_EQ(gpu::counters().allocations, 2);
#ifndef __SANITIZE_ADDRESS__
  EXPECT_LE(gpu::counters().synchronizations, 4 * kernels + 2);
#endif
}

/// The check above must pass a case, and fail it once a fault is planted.
class PlantedFault : public OnDouble {
 protected:
  static void expect_caught(const Case& row, void (*plant)()) {
    ASSERT_THAT(failures_of(row, Precision::fp32), IsEmpty());
    plant();
    EXPECT_THAT(failures_of(row, Precision::fp32), Contains(HasSubstr("values are wrong")));
  }
};

TEST_F(PlantedFault, WrongStrideInAConvolution) {
  const Case row{"conv",
                 {verify::normal({2, 4, 6, 6}), verify::weights({4, 4, 3, 3})},
                 [](const Tensors& in) { return Tensors{conv2d(in[0], in[1])}; }};
  expect_caught(row, [] {
    gpu::machine().libraries.cudnnBackendSetAttribute = [](auto descriptor, auto name, auto type,
                                                           int64_t count, const void* values) {
      std::array<int64_t, 4> strides{};
      if (name == CUDNN_ATTR_TENSOR_STRIDES) {
        std::memcpy(strides.data(), values, sizeof(strides));
        --strides[2];
        values = strides.data();
      }
      return intact.libraries.cudnnBackendSetAttribute(descriptor, name, type, count, values);
    };
  });
}

TEST_F(PlantedFault, MissingBarrier) {
  const Case row{"loss", {verify::normal({300, 10}), verify::indices({300}, 10)}, [](const Tensors& in) {
                   return Tensors{cross_entropy(in[0], in[1])};
                 }};
  expect_caught(row, [] { shim::settings.skip_barriers = true; });
}

}  // namespace
}  // namespace plumb::test
