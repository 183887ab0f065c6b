#include "kernels/node_check.h"

#include <gtest/gtest-spi.h>

#include "plumb/core/functions.h"
#include "plumb/core/plan.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

// The checks on kernels are worth only as much as the faults that they notice.

namespace plumb::test {
namespace {

using Fault = void (*)(const Operands&);

/// Negates three values, then commits a fault.
class FaultyDevice final : public Device {
 public:
  explicit FaultyDevice(Fault fault) : fault_(fault) {}

  std::string description() const override { return "a faulty device"; }
  bool fuses(const Node& /*node*/) const override { return false; }
  std::vector<Kernel> candidates(const Node& /*node*/) const override {
    return {{"faulty", sizeof(float), [this](const Operands& at) {
               std::transform(at.in(0), at.in(0) + 3, at.out(), std::negate());
               fault_(at);
             }}};
  }
  const std::shared_ptr<Memory>& memory() const override { return host_memory(); }
  Replay record(std::vector<Launch> launches) override {
    return reference_device()->record(std::move(launches));
  }
  void synchronize() override {}

 private:
  Fault fault_;
};

void check_with(Fault fault) {
  const Tensor x = floats({3}, {1, 2, 3});
  FaultyDevice device(fault);
  check_kernels(device,
                run_references(trace([](const Tensors& in) { return Tensors{-in[0]}; }, {x.type()}), {x}));
}

TEST(NodeCheck, NoticesASmallError) {
  EXPECT_NONFATAL_FAILURE(check_with([](const Operands& at) { at.out()[1] += 1e-4F; }), "in output 0");
}

TEST(NodeCheck, NoticesAReadOfUnwrittenWorkspace) {
  const Fault fault = [](const Operands& at) { *at.out() += 0 * *static_cast<float*>(at.workspace); };
  EXPECT_NONFATAL_FAILURE(check_with(fault), "in output 0");
}

TEST(NodeCheck, NoticesAChangedInput) {
  EXPECT_NONFATAL_FAILURE(check_with([](const Operands& at) { *at.in(0) = 0; }), "input 0");
}

TEST(NodeCheck, NoticesAnAllocation) {
  EXPECT_NONFATAL_FAILURE(check_with([](const Operands&) { Tensor::zeros({1}); }), "allocation");
}

TEST(NodeCheck, NoticesAnAdditionPastTheEnd) {
  const Fault fault = [](const Operands& at) { at.out()[3] += 1; };
#ifdef __SANITIZE_ADDRESS__
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(check_with(fault), "use-after-poison");
#else
  EXPECT_NONFATAL_FAILURE(check_with(fault), "guards_intact");
#endif
}

}  // namespace
}  // namespace plumb::test
