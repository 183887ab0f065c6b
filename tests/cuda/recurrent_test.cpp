#include "cuda/on_double.h"
#include "cuda/signature.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "verify/case_check.h"
#include "verify/values.h"

namespace plumb::test {
namespace {

using namespace ::testing;
using verify::integers;
using verify::values_of;

/// An LSTM in reverse over three rows of four steps.
class CudaRecurrent : public OnDouble {
 protected:
  static Tensors inputs(int64_t hidden, const Tensor& lengths = {}) {
    Random random(1);
    Tensors drawn;
    for (const Shape& shape :
         {Shape{3, 4, 2}, {4 * hidden, 2}, {4 * hidden, hidden}, {4 * hidden}, {4 * hidden}})
      drawn.push_back(verify::random_normal(shape, random, 0.5));
    drawn.push_back(lengths);
    return drawn;
  }

  static Tensors infer(const Tensors& in) {
    const RecurrentResult result = recurrent(Cell::lstm, in[0], {in[1], in[2], in[3], in[4]}, in[5], true);
    return {result.sequence, result.last};
  }

  static Tensors train(const Tensors& in) {
    Tensors results = infer(in);
    for (const Tensor& gradient : gradients(sum(results[0]) + sum(results[1]), {in.begin(), in.end() - 1}))
      results.push_back(gradient);
    return results;
  }

  /// Of the function's first node with this op.
  std::vector<std::string> kernels_of(std::string_view op, const StepFunction& function,
                                      const Tensors& in) const {
    Types types;
    for (const Tensor& tensor : in) types.push_back(tensor.type());
    const Graph graph = device->rewrite(prune(trace(function, types)));
    const auto node = std::ranges::find(graph.nodes, op, [](const Node& each) { return each.op.name(); });
    std::vector<std::string> names;
    for (const Kernel& kernel : device->candidates(*node)) names.push_back(kernel.name);
    return names;
  }

  static void expect_near(const Tensors& actual, const Tensors& expected) {
    for (size_t index = 0; index < expected.size(); ++index)
      EXPECT_THAT(values_of(actual[index]), Pointwise(DoubleNear(1e-5), values_of(expected[index]))) << index;
  }

  std::shared_ptr<Device> device = cuda_device();
};

TEST_F(CudaRecurrent, CudnnIsOfferedOnlyWhereItNeedsNoLengthsAndHasTheReserveToItself) {
  const auto all =
      ElementsAre("persistent", "stepwise", "cudnn_standard", "cudnn_persistent", "cudnn_persistent_small");
  const auto ours = ElementsAre("persistent", "stepwise");
  const auto train_twice = [](const Tensors& in) {
    const Tensors results = infer(in);
    return Tensors{gradients(sum(results[0]), {in[1]})[0], gradients(sum(results[1]), {in[1]})[0]};
  };
  EXPECT_THAT(kernels_of("recurrent_grad", train_twice, inputs(5)), ours);
  EXPECT_THAT(kernels_of("recurrent", infer, inputs(5)), all);
  EXPECT_THAT(kernels_of("recurrent", train, inputs(5)), ours);
  EXPECT_THAT(kernels_of("recurrent_grad", train, inputs(5)), all);
  const Tensors ragged = inputs(5, integers({3}, {4, 4, 4}));
  EXPECT_THAT(kernels_of("recurrent", infer, ragged), ours);
  EXPECT_THAT(kernels_of("recurrent_grad", train, ragged), ours);
}

TEST_F(CudaRecurrent, EveryKernelTakesStates) {
  const auto from_state = [](const Tensors& in) {
    const RecurrentState last =
        recurrent_from(Cell::lstm, in[0], {in[6], in[7]}, {in[1], in[2], in[3], in[4]}).state;
    return gradients(sum(last.h) + sum(last.c), {in[6], in[7]});
  };
  Tensors in = inputs(5);
  in.insert(in.end(), 2, Tensor::zeros({3, 5}));
  EXPECT_THAT(
      kernels_of("recurrent_grad", from_state, in),
      ElementsAre("persistent", "stepwise", "cudnn_standard", "cudnn_persistent", "cudnn_persistent_small"));
}

TEST_F(CudaRecurrent, AnAlgorithmThatCudnnRefusesAtOnceIsLeftOut) {
  EXPECT_THAT(kernels_of("recurrent", infer, inputs(193)),
              ElementsAre("stepwise", "cudnn_standard", "cudnn_persistent"));
}

TEST_F(CudaRecurrent, WeightsThatDoNotFitOnTheChipGoStepByStep) {
  const Tensor lengths = integers({3}, {4, 4, 4});
  EXPECT_THAT(kernels_of("recurrent", infer, inputs(128, lengths)), ElementsAre("persistent", "stepwise"));
  EXPECT_THAT(kernels_of("recurrent", infer, inputs(129, lengths)), ElementsAre("stepwise"));
  gpu::machine().shared_bytes = 99 << 10;
  device = cuda_device();
  EXPECT_THAT(kernels_of("recurrent", infer, inputs(128, lengths)), ElementsAre("stepwise"));
}

TEST_F(CudaRecurrent, CudnnsGradientReadsTheReserveOfItsOwnForwardPass) {
  const Tensors in = inputs(7);
  Step first(device, train);
  const std::vector<Node>& nodes = first.plan(in).graph.nodes;
  const auto gradient =
      std::ranges::find(nodes, "recurrent_grad", [](const Node& node) { return node.op.name(); });
  prefer_kernels(*device, {{cuda::signature_of(*gradient), "cudnn_standard"}});
  Step step(device, train);
  step.plan(in);

  static int forward_passes = 0;
  gpu::machine().libraries.cudnnRNNForward = [](auto... arguments) {
    ++forward_passes;
    return intact.libraries.cudnnRNNForward(arguments...);
  };
  expect_near(step.run(in), Step(reference_device(), train).run(in));
  EXPECT_EQ(forward_passes, 1);
  EXPECT_THAT(device->notices(), IsEmpty());
}

TEST_F(CudaRecurrent, OnlyCudnnsPersistentKernelsMayHaveAnApproximateTanh) {
  const verify::Case row{
      "lstm", {verify::normal({3, 4, 2}).as(verify::Input::fixed)}, [](const Tensors& given) {
        Tensors in = inputs(5);
        in[0] = given[0];
        return infer(in);
      }};
  verify::CaseCheck check(row, Precision::fp32);
  EXPECT_THAT(check.on(*device).failures, IsEmpty());
  // The double's persistent kernels have that error.
  gpu::machine().libraries.cudnnSetRNNDescriptor_v8 = [](auto descriptor, auto /*algorithm*/, auto... rest) {
    return intact.libraries.cudnnSetRNNDescriptor_v8(descriptor, CUDNN_RNN_ALGO_PERSIST_STATIC, rest...);
  };
  EXPECT_THAT(check.on(*device).failures, ElementsAre(HasSubstr("'cudnn_standard'")));
}

TEST_F(CudaRecurrent, EachReplayReadsItsOwnLengths) {
  Step step(device, train);
  Step reference(reference_device(), train);
  step.run(inputs(5, integers({3}, {4, 4, 4})));
  gpu::counters() = {};
  for (const std::vector<int64_t>& lengths :
       {std::vector<int64_t>{1, 2, 3}, {4, 0, 2}, {0, 0, 0}, {3, 4, 1}}) {
    const Tensors in = inputs(5, integers({3}, lengths));
    expect_near(step.run(in), reference.run(in));
  }
  EXPECT_EQ(gpu::counters().graph_launches, 4);
}

TEST_F(CudaRecurrent, ALengthThatTheHostCannotCheckIsClamped) {
  const Tensor lengths = integers({3}, {-7, 5, int64_t{1} << 40});
  lengths.storage()->move_to(device->memory());
  Step step(device, train);
  Step reference(reference_device(), train);
  expect_near(step.run(inputs(5, lengths)), reference.run(inputs(5, integers({3}, {0, 4, 4}))));
}

}  // namespace
}  // namespace plumb::test
