#include "plumb/optim/checkpoint.h"

#include <cmath>
#include <gmock/gmock.h>
#include <unistd.h>

#include "optim/points.h"
#include "plumb/core/files.h"
#include "plumb/layers/layers.h"

namespace plumb {
namespace {

using namespace ::testing;
namespace fs = std::filesystem;

/// Has every kind of state: frozen and trained weights, running statistics, a generator and moments.
TrainingStep make_step(uint64_t seed, Precision precision = Precision::fp32, int64_t width = 6) {
  default_random() = Random(seed);
  Sequential model(Linear(2, width), BatchNorm(width), Dropout(0.3), Linear(width, 2));
  model.freeze("0");
  if (is_half(weight_type(precision))) model.store_parameters_as(weight_type(precision));
  const Adam adam(model.parameters(), {.lr = 0.01},
                  {.schedule = {.kind = Schedule::cosine, .total_steps = 9}});
  // So high that mixed-fp16 skips its first steps.
  adam.state().at("loss_scale").copy_from(Tensor::full({}, 1 << 19));
  return {cpu_device({.threads = 1}), model, cross_entropy, adam, {precision}};
}

class Checkpoints : public TestWithParam<Precision> {
 protected:
  ~Checkpoints() override { fs::remove(file_); }

  std::string bytes_of(const TrainingStep& step, const Progress& progress) const {
    write_checkpoint(file_, Checkpoint::of(step, progress));
    return read_file(file_);
  }

  const fs::path file_ = fs::path(TempDir()) / ("plumb-checkpoint-" + std::to_string(getpid()));
  const std::unique_ptr<Batches> batches_ = training_batches(Points::spaced(10), 4, 1);
};
INSTANTIATE_TEST_SUITE_P(, Checkpoints,
                         Values(Precision::fp32, Precision::mixed_fp16, Precision::bf16, Precision::fp16));

TEST_P(Checkpoints, TheirOwnTextsCanBeReadAlone) {
  Checkpoint checkpoint = Checkpoint::of(make_step(1, GetParam()), {});
  checkpoint.extra.metadata = {{"note", "kept"}};
  write_checkpoint(file_, checkpoint);
  EXPECT_EQ(read_weights_metadata(file_), checkpoint.extra.metadata);
  fs::resize_file(file_, fs::file_size(file_) - 1);
  EXPECT_THAT([&] { read_weights_metadata(file_); }, ThrowsMessage<InputError>(HasSubstr("cut off")));
}

TEST_P(Checkpoints, ARunStoppedAfterAnyStepEndsInTheSameBits) {
  TrainingStep whole = make_step(1, GetParam());
  const Progress end = fit(whole, *batches_, {.epochs = 3});
  EXPECT_EQ(end.skipped_steps > 0, GetParam() == Precision::mixed_fp16);
  const std::string expected = bytes_of(whole, end);

  for (int64_t stop = 1; stop <= end.step; ++stop) {
    TrainingStep first = make_step(1, GetParam());
    int64_t reports = 0;
    const Progress stopped =
        fit(first, *batches_,
            {.epochs = 3, .should_stop = [&] { return ++reports == stop; }, .report_seconds = 0});
    ASSERT_EQ(stopped.step, stop);
    write_checkpoint(file_, Checkpoint::of(first, stopped));

    TrainingStep second = make_step(2, GetParam());
    const Checkpoint saved = read_checkpoint(file_);
    saved.restore(second);
    const Progress resumed = fit(second, *batches_, {.epochs = 3, .start = saved.progress});
    EXPECT_TRUE(bytes_of(second, resumed) == expected) << "after step " << stop;
  }
}

TEST_F(Checkpoints, NonFiniteStateNeverReplacesTheFile) {
  const TrainingStep step = make_step(1);
  const std::string good = bytes_of(step, {});
  step.state().at("optimizer.group0.slot1").data()[0] = INFINITY;
  EXPECT_THAT([&] { bytes_of(step, {}); }, ThrowsMessage<Error>(HasSubstr("slot1\" is non-finite")));
  EXPECT_EQ(read_file(file_), good);
}

TEST_F(Checkpoints, AnotherModelsStateIsRefusedAndChangesNothing) {
  TrainingStep step = make_step(1);
  const std::string before = bytes_of(step, {});
  EXPECT_THAT([&] { step.load_state(make_step(2, Precision::fp32, 7).state()); },
              ThrowsMessage<InputError>(HasSubstr("\"model.0.bias\" is float32[7], but must be float32[6]")));
  EXPECT_THROW(step.load_state({}), InputError);
  EXPECT_EQ(bytes_of(step, {}), before);
}

TEST_F(Checkpoints, AMaskThatWasSavedAsFloatsIsRestored) {
  struct Masked : Module {
    Tensor forward(const Tensor& x, const Context& /*context*/) const override { return x * weight * keep; }
    Tensor weight = add_parameter("weight", Tensor::zeros({2}));
    Tensor keep = add_buffer("keep", weight > 0);
  };
  const Masked model;
  TrainingStep step(cpu_device(), model, mse, SGD(model.parameters()));
  TensorMap saved = step.state();
  saved["model.keep"] = Tensor::from<float>({2}, {0, 1});
  step.load_state(saved);
  EXPECT_EQ(model.keep.to_vector(), (std::vector<float>{0, 1}));
}

TEST_F(Checkpoints, OtherFilesAndVersionsAreNamed) {
  const auto reading = [&](const Metadata& metadata) {
    write_tensor_file(file_, {.metadata = metadata});
    return [&] { read_checkpoint(file_); };
  };
  EXPECT_THAT(reading({}), ThrowsMessage<InputError>(HasSubstr("not the checkpoint of a run")));
  EXPECT_THAT(reading({{"plumb_checkpoint", R"({"format_version": 4})"}}),
              ThrowsMessage<InputError>(HasSubstr("version 4")));
  EXPECT_THAT(reading({{"plumb_checkpoint", R"({"format_version": 1})"}}),
              ThrowsMessage<InputError>(HasSubstr("damaged")));
}

}  // namespace
}  // namespace plumb
