#include <fmt/core.h>
#include <numeric>

#include "cuda/on_double.h"
#include "cuda/signature.h"
#include "plumb/data/batches.h"
#include "plumb/kernels/untuned.h"
#include "plumb/models/build.h"
#include "plumb/models/catalogue.h"
#include "plumb/models/workload_file.h"
#include "plumb/optim/checkpoint.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using namespace ::testing;

// Adam would turn the rounding errors of a gradient that is all but zero into whole steps, so it has a large
// eps.
const std::map<std::string, std::string> workloads{
    {"cnn", R"({"input": [1, 12, 12], "loss": "cross_entropy", "batch": 8,
       "optimizer": {"type": "adam", "lr": 0.01, "eps": 0.1}, "layers": [
       {"type": "conv2d", "channels": 8, "kernel": 3}, {"type": "relu"}, {"type": "max_pool2d", "kernel": 2},
       {"type": "conv2d", "channels": 6, "kernel": 2}, {"type": "relu"}, {"type": "avg_pool2d", "kernel": 2},
       {"type": "flatten"}, {"type": "dropout", "rate": 0.2}, {"type": "linear", "features": 10}]})"},
    {"resnet", R"({"input": [3, 8, 8], "loss": "cross_entropy", "batch": 8, "clip_norm": 1,
       "optimizer": {"type": "sgd", "lr": 0.02, "momentum": 0.9}, "schedule": {"type": "cosine"}, "layers": [
       {"type": "conv2d", "channels": 8, "kernel": 3, "padding": 1}, {"type": "batch_norm"}, {"type": "relu"},
       {"type": "residual", "shortcut": [{"type": "conv2d", "channels": 16, "kernel": 1, "stride": 2}], "body": [
         {"type": "conv2d", "channels": 16, "kernel": 3, "padding": 1, "stride": 2}, {"type": "relu"},
         {"type": "conv2d", "channels": 16, "kernel": 3, "padding": 1, "bias": false}, {"type": "batch_norm"}]},
       {"type": "relu"}, {"type": "global_avg_pool"}, {"type": "linear", "features": 10}]})"},
    {"lstm", R"({"input": [6], "loss": "cross_entropy", "batch": 8,
       "optimizer": {"type": "adamw", "lr": 0.01, "eps": 0.1}, "layers": [
       {"type": "embedding", "vocabulary": 20, "features": 8},
       {"type": "lstm", "hidden": 8, "output": "sequence", "bidirectional": true}, {"type": "layer_norm"},
       {"type": "lstm", "hidden": 12}, {"type": "linear", "features": 3}]})"},
    {"gru", R"({"input": [5, 7], "loss": "mse", "batch": 6,
       "optimizer": {"type": "rmsprop", "lr": 0.01, "eps": 0.1}, "layers": [
       {"type": "gru", "hidden": 10}, {"type": "tanh"}, {"type": "linear", "features": 2}]})"}};

std::string identifier(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

double distance(const Tensor& a, const Tensor& b) {
  const std::vector<double> first = values_of(a);
  return std::sqrt(std::transform_reduce(first.begin(), first.end(), values_of(b).begin(), 0.0, std::plus{},
                                         [](double x, double y) { return (x - y) * (x - y); }));
}

class Training : public OnDouble, public WithParamInterface<std::tuple<std::string, Kernels, Precision>> {
 protected:
  static constexpr int steps = 4;

  // Any kernel may be timed fastest, and each must match the CPU.
  Training() { gpu::machine().persistent_tanh_error = 0; }

  TrainingStep step_on(std::shared_ptr<Device> device) const {
    return training_step(std::move(device), workload_, build_model(workload_, 1), steps, precision_);
  }

  const Workload workload_ = parse_workload(workloads.at(std::get<0>(GetParam())), "w.json");
  const std::shared_ptr<Device> gpu_ = cuda_device({.kernels = std::get<1>(GetParam())});
  const Precision precision_ = std::get<2>(GetParam());
  const std::unique_ptr<Batches> batches_ =
      synthetic_batches(summarize(workload_).format, workload_.batch, 1);
};
INSTANTIATE_TEST_SUITE_P(Small, Training,
                         Combine(Values("cnn", "resnet", "lstm", "gru"),
                                 Values(Kernels::tuned, Kernels::library),
                                 Values(Precision::fp32, Precision::mixed_bf16, Precision::mixed_fp16)),
                         [](const auto& test) {
                           return identifier(
                               fmt::format("{}_{}_{}", std::get<0>(test.param),
                                           std::get<1>(test.param) == Kernels::tuned ? "tuned" : "library",
                                           name_of(std::get<2>(test.param))));
                         });

TEST_P(Training, MatchesTheCpu) {
  // In 16 bits, two roundings of the type.
  const double loss_tolerance =
      precision_ == Precision::fp32 ? 1e-5 : (precision_ == Precision::mixed_fp16 ? 0x1p-10 : 0x1p-7);
  const std::shared_ptr<Device> cpu = cpu_device({.kernels = std::get<1>(GetParam()), .threads = 1});
  TrainingStep in_fp32 = training_step(cpu, workload_, build_model(workload_, 1), steps);
  TrainingStep expected = step_on(cpu);
  TrainingStep actual = step_on(gpu_);
  for (int index = 0; index < steps; ++index) {
    shim::settings.reverse_order = index % 2 == 1;
    const double loss = expected(batches_->get(0, index))[TrainingStep::loss].item();
    EXPECT_NEAR(actual(batches_->get(0, index))[TrainingStep::loss].item(), loss, loss_tolerance * loss)
        << "at step " << index;
    const bool was_skipped = expected.optimizer().steps_taken() == in_fp32.optimizer().steps_taken();
    if (!was_skipped) in_fp32(batches_->get(0, index));
  }
  EXPECT_EQ(actual.optimizer().steps_taken(), expected.optimizer().steps_taken());
  EXPECT_GT(actual.optimizer().steps_taken(), 0);

  const TensorMap start = build_model(workload_, 1).state_dict();
  const TensorMap unrounded = in_fp32.model().state_dict();
  const TensorMap weights = actual.model().state_dict();
  for (const auto& [name, tensor] : expected.model().state_dict()) {
    // The floor is for a bias before a batch norm, whose gradient is nothing but rounding errors.
    const double moved = std::max(distance(tensor, start.at(name)), 1e-3);
    // The devices round at different points, so they may differ by about what rounding costs each of them.
    const double rounding = distance(tensor, unrounded.at(name));
    EXPECT_LE(distance(weights.at(name), tensor), 1e-3 * moved + 3 * rounding) << name;
  }
  EXPECT_THAT(gpu_->notices(), IsEmpty());
}

TEST_P(Training, AWarmStepIsOneGraphLaunchThatNeitherWaitsNorAllocates) {
  TrainingStep step = step_on(gpu_);
  // As many as fill every pinned buffer once.
  for (int count = 0; count < 8; ++count) step(batches_->get(0, count % steps));
  gpu::counters() = {};
  gpu::machine().runtime.cudaLaunchKernel = [](auto...) { return cudaErrorNotPermitted; };
  step(batches_->get(0, 0));
  EXPECT_EQ(gpu::counters().graph_launches, 1);
  EXPECT_EQ(gpu::counters().synchronizations, 0);
  EXPECT_EQ(gpu::counters().allocations, 0);
  // Copies of the batch's three tensors from the host.
  EXPECT_LE(gpu::counters().launches, 3);
}

class Resuming : public OnDouble {};

TEST_F(Resuming, UsesTheCheckpointsKernelsInsteadOfTheFastest) {
  const Workload workload = parse_workload(workloads.at("cnn"), "w.json");
  const auto batches = synthetic_batches(summarize(workload).format, workload.batch, 1);
  const auto inputs = step_inputs(batches->get(0, 0));
  TrainingStep first = training_step(cuda_device(), workload, build_model(workload, 1), 4);
  const Progress half = fit(first, *batches, {.steps = 2});

  // As if the timing had come out otherwise when the checkpoint was written.
  Checkpoint checkpoint = Checkpoint::of(first, half);
  const Plan& plan = first.plan(inputs);
  int changed = 0;
  for (const Node& node : plan.graph.nodes) {
    const auto choice = checkpoint.kernels.find(cuda::signature_of(node));
    if (choice == checkpoint.kernels.end()) continue;
    const std::vector<Kernel> kernels = first.device().candidates(node);
    choice->second = (kernels.front().name == choice->second ? kernels.back() : kernels.front()).name;
    changed += kernels.size() > 1 ? 1 : 0;
  }
  ASSERT_GT(changed, 0);
  const std::filesystem::path file = std::filesystem::path(std::getenv("XDG_CACHE_HOME")) / "checkpoint";
  write_checkpoint(file, checkpoint);

  TrainingStep second = training_step(cuda_device(), workload, build_model(workload, 2), 4);
  read_checkpoint(file).restore(second);
  const Plan& resumed = second.plan(inputs);
  for (size_t index = 0; index < resumed.kernels.size(); ++index) {
    EXPECT_EQ(resumed.kernels[index].name,
              checkpoint.kernels.at(cuda::signature_of(resumed.graph.nodes[index])));
  }
  const FitOptions rest{.steps = 4, .start = half};
  EXPECT_NEAR(fit(second, *batches, rest).loss, fit(first, *batches, rest).loss, 1e-5);
  EXPECT_THAT(second.device().notices(), IsEmpty());
}

/// Neither takes the double's memory nor records a graph there.
class PlansOnly : public Untuned {
 public:
  using Untuned::Untuned;

  const std::shared_ptr<Memory>& memory() const override { return host_memory(); }
  Replay record(std::vector<Launch> /*launches*/) override { return {}; }
};

class Catalogue : public OnDouble, public WithParamInterface<size_t> {};
/// The double would clear gigabytes for the ImageNet models, which come last and have no other ops.
size_t small_models() {
  return std::ranges::find(catalogue(), "ImageNet", &CatalogueEntry::data) - catalogue().begin();
}
INSTANTIATE_TEST_SUITE_P(, Catalogue, Range(size_t{0}, small_models()),
                         [](const auto& test) { return identifier(catalogue()[test.param].workload.name); });

TEST_P(Catalogue, EveryNodeHasAKernelInEveryPrecision) {
  // Listing a convolution's kernels tries some on NaNs, which at these sizes would take the double minutes.
  gpu::machine().libraries.cudnnBackendExecute = [](auto...) { return CUDNN_STATUS_SUCCESS; };
  const Workload& workload = catalogue()[GetParam()].workload;
  const Layer model = build_model(workload, 1);
  const std::unique_ptr<Batches> batches = synthetic_batches(summarize(workload).format, workload.batch, 1);
  const auto inputs = step_inputs(batches->get(0, 0));
  for (const Precision precision : all_precisions) {
    for (const Kernels kernels : {Kernels::tuned, Kernels::library}) {
      SCOPED_TRACE(name_of(precision));
      const auto device = std::make_shared<PlansOnly>(cuda_device({.kernels = kernels}));
      EXPECT_NO_THROW(training_step(device, workload, model, 100, precision).plan(inputs));
      EXPECT_NO_THROW(evaluation_step(device, workload, model, precision).plan(inputs));
    }
  }
}

}  // namespace
}  // namespace plumb::test
