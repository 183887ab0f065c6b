#include "cuda/on_double.h"
#include "fused_ops.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_file.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using namespace ::testing;

/// Everything in it that can change from step to step does.
constexpr std::string_view restless_workload = R"({"input": [6], "loss": "mse", "batch": 4, "clip_norm": 1,
    "optimizer": {"type": "adam", "lr": 0.01}, "schedule": {"type": "cosine", "warmup_steps": 2}, "layers": [
    {"type": "embedding", "vocabulary": 20, "features": 8}, {"type": "lstm", "hidden": 8}, {"type": "batch_norm"},
    {"type": "dropout", "rate": 0.3}, {"type": "linear", "features": 2}]})";

class Replay : public OnDouble {
 protected:
  static constexpr int steps = 11;
  static constexpr int overflowing_step = 6;

  /// A first step, which is never a replay, then `after_first`, then ten more. Returns the losses, then all
  /// state.
  std::vector<double> train(bool graphs, const std::function<void(const Plan&)>& after_first = {}) {
    const Workload workload = parse_workload(restless_workload, "w.json");
    const std::shared_ptr<Device> device = cuda_device({.graphs = graphs});
    TrainingStep step =
        training_step(device, workload, build_model(workload, 1), steps, Precision::mixed_fp16);
    Random random(3);
    Batch batch;
    // Read only at the end, so that all steps are in the stream at once.
    Tensors results;
    for (int index = 0; index < steps; ++index) {
      batch.input = generate<int64_t>({4, 6}, [&] { return random.below(20); });
      batch.lengths = generate<int64_t>({4}, [&] { return 1 + random.below(6); });
      batch.target = random_normal({4, 2}, random, index == overflowing_step ? 1e6 : 0.1);
      results.push_back(step(batch)[TrainingStep::loss]);
      if (index > 0) continue;
      gpu::counters() = {};
      if (after_first) after_first(step.plan(step_inputs(batch)));
    }
    for (const State& state : step.plan(step_inputs(batch)).graph.states) results.push_back(state.tensor);
    std::vector<double> values;
    for (const Tensor& tensor : results) std::ranges::copy(values_of(tensor), std::back_inserter(values));
    skipped_steps_ = step.optimizer().loss_scale().skipped_steps;
    notices_ = device->notices();
    return values;
  }

  int64_t skipped_steps_ = 0;
  std::vector<std::string> notices_;
  const std::vector<double> eager_ = train(false);
};

TEST_F(Replay, TenEqualTenEagerSteps) {
  EXPECT_EQ(gpu::counters().graph_launches, 0);
  EXPECT_TRUE(near(train(true), eager_, 0));
  EXPECT_EQ(gpu::counters().graph_launches, 10);
  EXPECT_THAT(skipped_steps_, AllOf(Ge(1), Le(steps / 2)));
  EXPECT_THAT(notices_, IsEmpty());
}

TEST_F(Replay, APlantedFrozenStepCountIsCaught) {
  static void* step_count = nullptr;
  const auto freeze = [](const Plan& plan) {
    const auto update = std::ranges::find_if(
        plan.graph.nodes, [](const Node& node) { return node.op.is<ops::UpdateAndCast>(); });
    for (const State& state : plan.graph.states) {
      if (state.value.id == update->inputs[ops::Update::steps].id)
        step_count = state.tensor.storage()->data();
    }
    // As if the count were an argument: each replay starts from its value at the capture, which is under 256.
    gpu::machine().runtime.cudaStreamBeginCapture = [](cudaStream_t stream, cudaStreamCaptureMode mode) {
      cuda::check(intact.runtime.cudaStreamBeginCapture(stream, mode));
      return intact.runtime.cudaMemsetAsync(step_count, 1, 1, stream);
    };
  };
  EXPECT_FALSE(near(train(true, freeze), eager_, 0));
  EXPECT_EQ(gpu::counters().graph_launches, 10);
}

using Profile = OnDouble;

TEST_F(Profile, TimesKernelsInsideOneGraph) {
  const Tensor state = Tensor::zeros({3});
  Step step(cuda_device(), [&](const Tensors& in) {
    assign(state, state + tanh(in[0]));
    return Tensors{};
  });
  const Tensors inputs{Tensor::full({3}, 100)};
  step.run(inputs);
  gpu::counters() = {};
  // The double takes a millisecond over each.
  EXPECT_THAT(step.profile(inputs), AllOf(SizeIs(2), Each(Field(&KernelTime::seconds, DoubleEq(1e-3)))));
  EXPECT_EQ(gpu::counters().graph_launches, 1);
  EXPECT_TRUE(holds(state, {2, 2, 2}));
}

TEST_F(Replay, ACaptureThatFailsFallsBackAndIsReported) {
  const auto make_kernels_wait = [](const Plan&) {
    gpu::machine().runtime.cudaLaunchKernel = [](auto function, dim3 grid, dim3 block, void** arguments,
                                                 size_t shared, cudaStream_t stream) {
      intact.runtime.cudaStreamSynchronize(stream);
      return intact.runtime.cudaLaunchKernel(function, grid, block, arguments, shared, stream);
    };
  };
  EXPECT_TRUE(near(train(true, make_kernels_wait), eager_, 0));
  EXPECT_EQ(gpu::counters().graph_launches, 0);
  EXPECT_THAT(notices_, ElementsAre(AllOf(HasSubstr("not replayed as a CUDA graph"),
                                          HasSubstr("cudaStreamSynchronize"))));
}

}  // namespace
}  // namespace plumb::test
