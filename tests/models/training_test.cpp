#include <cmath>
#include <gmock/gmock.h>

#include "plumb/core/ops/cast.h"
#include "plumb/kernels/devices.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_file.h"
#include "plumb/optim/fit.h"
#include "support/allocations.h"

namespace plumb {
namespace {

using namespace ::testing;

// Small, but with enough work in a step that it is shared between threads.
const std::map<std::string, std::string> workloads{
    {"cnn", R"({"input": [1, 20, 20], "loss": "cross_entropy", "batch": 16, "layers": [
       {"type": "conv2d", "channels": 16, "kernel": 3}, {"type": "relu"}, {"type": "max_pool2d", "kernel": 2},
       {"type": "conv2d", "channels": 32, "kernel": 3}, {"type": "relu"}, {"type": "avg_pool2d", "kernel": 2},
       {"type": "flatten"}, {"type": "linear", "features": 10}]})"},
    {"resnet", R"({"input": [3, 12, 12], "loss": "cross_entropy", "batch": 8, "clip_norm": 1,
       "optimizer": {"type": "sgd", "lr": 0.05, "momentum": 0.9}, "schedule": {"type": "cosine"}, "layers": [
       {"type": "conv2d", "channels": 32, "kernel": 3, "padding": 1}, {"type": "batch_norm"}, {"type": "relu"},
       {"type": "residual", "shortcut": [{"type": "conv2d", "channels": 32, "kernel": 1, "stride": 2}], "body": [
         {"type": "conv2d", "channels": 32, "kernel": 3, "padding": 1, "stride": 2}, {"type": "relu"},
         {"type": "conv2d", "channels": 32, "kernel": 3, "padding": 1, "bias": false}, {"type": "batch_norm"}]},
       {"type": "relu"}, {"type": "global_avg_pool"}, {"type": "linear", "features": 10}]})"},
    {"lstm",
     R"({"input": [12], "loss": "mse", "batch": 16, "optimizer": {"type": "rmsprop", "lr": 0.003}, "layers": [
       {"type": "embedding", "vocabulary": 100, "features": 24},
       {"type": "lstm", "hidden": 32, "output": "sequence", "bidirectional": true}, {"type": "layer_norm"},
       {"type": "gru", "hidden": 24}, {"type": "linear", "features": 2}]})"},
    {"mlp",
     R"({"input": [200], "loss": "cross_entropy", "batch": 64, "optimizer": {"type": "adamw"}, "layers": [
       {"type": "linear", "features": 256}, {"type": "relu"}, {"type": "dropout", "rate": 0.2},
       {"type": "linear", "features": 64}, {"type": "tanh"}, {"type": "dropout", "rate": 0.2},
       {"type": "linear", "features": 10}]})"}};

class Training : public TestWithParam<std::tuple<std::string, Kernels>> {
 protected:
  TrainingStep new_step(uint64_t seed, Precision precision = Precision::fp32) const {
    return training_step(cpu_device({.kernels = std::get<1>(GetParam()), .threads = 2}), workload_,
                         build_model(workload_, seed), 24, precision);
  }

  const Workload workload_ = parse_workload(workloads.at(std::get<0>(GetParam())), "w.json");
  const std::unique_ptr<Batches> batches_ =
      synthetic_batches(summarize(workload_).format, workload_.batch, 1);
};
INSTANTIATE_TEST_SUITE_P(Small, Training,
                         Combine(Values("cnn", "resnet", "lstm", "mlp"),
                                 Values(Kernels::tuned, Kernels::library)),
                         [](const auto& test) {
                           return std::get<0>(test.param) +
                                  (std::get<1>(test.param) == Kernels::tuned ? "_tuned" : "_library");
                         });

TEST_P(Training, ASteadyStateStepAllocatesNothing) {
  for (const Precision precision : all_precisions) {
    const int64_t cold = test::allocation_count();
    TrainingStep step = new_step(1, precision);
    step(batches_->get(0, 0));
    const int64_t warm = test::allocation_count();
    for (int index = 1; index < 4; ++index) step(batches_->get(0, index));
    EXPECT_EQ(test::allocation_count(), warm) << name_of(precision);
    EXPECT_GT(warm, cold);
  }
}

TEST_P(Training, SixteenBitsAddOneCastAndLoseNoFusion) {
  const auto nodes = [&](Precision precision) {
    return new_step(1, precision).plan(step_inputs(batches_->get(0, 0))).graph.nodes;
  };
  for (const Precision precision : {Precision::mixed_bf16, Precision::bf16, Precision::fp16}) {
    std::vector<Node> narrow = nodes(precision);
    EXPECT_LE(std::erase_if(narrow, [](const Node& node) { return node.op.is<ops::Cast>(); }), 1U);
    EXPECT_EQ(narrow.size(), nodes(Precision::fp32).size()) << name_of(precision);
  }
}

TEST_P(Training, EveryPrecisionAgreesWithFp32) {
  // The output, and all the gradients as one vector.
  const auto first_step = [&](Precision precision) {
    TrainingStep step = new_step(1, precision).with_details();
    const Tensors& results = step(batches_->get(0, 0));
    EXPECT_EQ(step.optimizer().steps_taken(), 1);
    std::vector<float> gradients;
    for (const Tensor& gradient : std::span(results).subspan(TrainingStep::first_gradient))
      std::ranges::copy(gradient.data(), std::back_inserter(gradients));
    return std::pair(results[TrainingStep::output].to_vector(), gradients);
  };
  const auto error = [](const std::vector<float>& actual, const std::vector<float>& expected) {
    double difference = 0, size = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      difference += std::pow(actual[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    return std::sqrt(difference / size);
  };
  const auto exact = first_step(Precision::fp32);
  for (const Precision precision : std::span(all_precisions).subspan(1)) {
    SCOPED_TRACE(name_of(precision));
    const double unit = activation_type(precision) == DType::bfloat16 ? 0x1p-8 : 0x1p-11;
    const auto [output, gradients] = first_step(precision);
    EXPECT_THAT(error(output, exact.first), AllOf(Gt(unit / 16), Lt(4 * unit)));
    // Rounding flips about that share of the ReLUs and pooling winners, and each changes its terms wholly.
    const bool has_kinks = std::get<0>(GetParam()) != "lstm";
    EXPECT_LT(error(gradients, exact.second), has_kinks ? 2 * std::sqrt(unit) : 4 * unit);
  }
}

TEST_P(Training, TheLoopLowersTheLossAndAllocatesNothingAfterItsFirstStep) {
  TrainingStep step = new_step(1);
  std::array<int64_t, 24> counts{};
  std::array<double, 3> losses{};
  const auto record = [&](const Progress& now) {
    counts.at(now.step - 1) = test::allocation_count();
    losses.at(now.epoch - 1) = now.loss;
  };
  fit(step, *batches_, {.epochs = 3, .on_progress = record, .report_seconds = 0});
  EXPECT_EQ(counts.back(), counts.front());
  EXPECT_LT(losses.back(), losses.front());
}

TEST_P(Training, TheSameSeedGivesTheSameBitsAndAnotherDoesNot) {
  const auto trained_bytes = [&](uint64_t seed) {
    TrainingStep step = new_step(seed);
    fit(step, *batches_, {.steps = 4});
    std::string bytes;
    for (const auto& [name, tensor] : step.model().state_dict()) {
      bytes.append(static_cast<const char*>(tensor.storage()->data()), tensor.type().bytes());
    }
    return bytes;
  };
  const std::string first = trained_bytes(1);
  EXPECT_TRUE(trained_bytes(1) == first);
  EXPECT_FALSE(trained_bytes(2) == first);
}

TEST(BuildModel, DropoutLayersAreSeededInDepthFirstOrder) {
  const spec::Dropout half{0.5};
  const Workload workload{.input = {64}, .layers = {spec::Residual{{half}, {half}}, half}};
  const auto drop = [](const Tensor& x, int k) { return dropout(x, 0.5, make_generator(random_at(9, k))); };
  const Tensor x = Tensor::full({1, 64}, 1);
  EXPECT_EQ(build_model(workload, 9)(x, Mode::train).to_vector(),
            drop(drop(x, 0) + drop(x, 1), 2).to_vector());
}

TEST(BuildModel, UsesTheWorkloadsInitialiser) {
  const Workload workload{.input = {4}, .layers = {spec::Linear{3}}, .init = Init::he_normal};
  EXPECT_THAT(build_model(workload, 1).state_dict().at("0.bias").to_vector(), Each(0));
}

TEST(BuildModel, AScheduleWithNoLengthTakesTheRuns) {
  Workload workload{.update = {.schedule = {.kind = Schedule::cosine, .warmup_steps = 5}}};
  EXPECT_EQ(update_options(workload, 100).schedule.total_steps, 100);
  EXPECT_NO_THROW(validate(update_options(workload, 1)));
  workload.update.schedule.total_steps = 30;
  EXPECT_EQ(update_options(workload, 100).schedule.total_steps, 30);
}

}  // namespace
}  // namespace plumb
