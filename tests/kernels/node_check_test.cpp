#include "verify/node_check.h"

#include "kernels/mock_device.h"
#include "kernels/without_allocation.h"
#include "plumb/core/functions.h"
#include "plumb/core/half.h"
#include "plumb/core/plan.h"
#include "plumb/core/reference.h"
#include "support/tensors.h"

// The checks on kernels are worth only as much as the faults that they notice.

namespace plumb::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Fault = std::function<void(const Operands&)>;

/// Those of a kernel that negates three values, then commits a fault.
template <class T = float>
std::vector<std::string> failures_with(const Fault& fault, const std::vector<InPlace>& in_place = {}) {
  Kernel kernel{"faulty", 3 * 4096, [&](const Operands& at) {
                  for (int i = 0; i < 3; ++i) at.out<T>()[i] = T(-at.in<T>(0)[i]);
                  fault(at);
                }};
  kernel.in_place = in_place;
  WithoutAllocation device(std::make_shared<MockDevice>([&](const Node&) { return std::vector{kernel}; }));
  const Tensor x = floats({3}, {1, 2, 3}).to(dtype_of<T>);
  Graph graph = trace([](const Tensors& in) { return Tensors{-in[0]}; }, {x.type()});
  graph.nodes[0].inputs[0].dtype = graph.nodes[0].outputs[0].dtype = x.dtype();
  Findings findings;
  verify::Bench bench(*device.memory());
  verify::check_kernels(device, bench, verify::run_references(graph, {x}), findings);
  return findings.failures;
}

auto mention(const std::string& words) { return ElementsAre(HasSubstr(words)); }

TEST(NodeCheck, NoticesASmallError) {
  EXPECT_THAT(failures_with([](const Operands& at) { at.out()[1] += 1e-4F; }), mention("in output 0"));
}

template <class T>
void expect_one_step_but_not_three(float step) {
  const auto off_by = [](float error) {
    return failures_with<T>([=](const Operands& at) { at.out<T>()[2] = T(error - 3); });
  };
  EXPECT_THAT(off_by(step), IsEmpty());
  EXPECT_THAT(off_by(3 * step), mention("in output 0"));
}

TEST(NodeCheck, AllowsA16BitResultItsNeighbourOnly) {
  expect_one_step_but_not_three<BFloat16>(0x1p-6F);
  expect_one_step_but_not_three<Float16>(0x1p-9F);
}

template <class T>
void read_end_of_workspace(const Operands& at) {
  *at.out<T>() = T(*at.out<T>() + 0 * static_cast<T*>(at.workspace)[3 * 4096 / sizeof(T) - 1]);
}

TEST(NodeCheck, NoticesAReadOfUnwrittenWorkspace) {
  EXPECT_THAT(failures_with(read_end_of_workspace<float>), mention("in output 0"));
  EXPECT_THAT(failures_with<Float16>(read_end_of_workspace<Float16>), mention("in output 0"));
  EXPECT_THAT(failures_with<BFloat16>(read_end_of_workspace<BFloat16>), mention("in output 0"));
}

TEST(NodeCheck, NoticesAChangedInput) {
  EXPECT_THAT(failures_with([](const Operands& at) { *at.in(0) = 0; }), mention("changed input 0"));
}

TEST(NodeCheck, NoticesOtherBitsTheSecondTime) {
  float drift = 0;
  EXPECT_THAT(failures_with([&](const Operands& at) { *at.out() += drift += 1e-6F; }), mention("other bits"));
}

TEST(NodeCheck, NoticesAKernelThatCannotWorkInPlaceAsItClaims) {
  const Fault reads_again = [](const Operands& at) { *at.out() = -*at.in(0); };
  EXPECT_THAT(failures_with(reads_again), IsEmpty());
  EXPECT_THAT(failures_with([](const Operands&) {}, {{0}}), IsEmpty());
  EXPECT_THAT(failures_with(reads_again, {{0}}), mention("wrote over input 0"));
}

TEST(NodeCheck, NoticesAnAllocation) {
  EXPECT_THAT(failures_with([](const Operands&) { Tensor::zeros({1}); }), mention("allocated"));
}

TEST(NodeCheck, NoticesAnAdditionPastTheEnd) {
  const Fault fault = [](const Operands& at) { at.out()[3] += 1; };
#ifdef __SANITIZE_ADDRESS__
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(failures_with(fault), "use-after-poison");
#else
  EXPECT_THAT(failures_with(fault), mention("wrote outside"));
#endif
}

TEST(VerifyKernels, GoesOnAfterAFailure) {
  MockDevice device([](const Node& node) {
    return std::vector<Kernel>{{"throwing", 0, [](const Operands&) { throw Error("refused"); }},
                               {"right", 0, [node](const Operands& at) { run_reference(node, at); }}};
  });
  std::vector<CaseReport> reports;
  verify_kernels(device, {.filter = "mse_", .small = true},
                 [&](const CaseReport& report) { reports.push_back(report); });
  ASSERT_GT(reports.size(), 1U);
  EXPECT_EQ(reports.back().number, reports.back().total);
  for (const CaseReport& report : reports) {
    EXPECT_EQ(2 * std::ssize(report.failures), report.kernels);
    EXPECT_THAT(report.failures,
                ::testing::Each(::testing::ContainsRegex("kernel 'throwing' of .*: refused")));
  }
}

}  // namespace
}  // namespace plumb::test
