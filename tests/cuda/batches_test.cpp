#include <fmt/core.h>

#include "cuda/on_double.h"
#include "data/sample_files.h"
#include "plumb/core/tensor_file.h"
#include "plumb/kernels/verify.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_file.h"
#include "plumb/optim/fit.h"
#include "verify/values.h"

namespace plumb::test {
namespace {

using namespace ::testing;

class DeviceBatches : public DataTest {
 protected:
  ~DeviceBatches() override { gpu::machine() = intact; }

  /// Eleven training images in colour.
  std::shared_ptr<const Dataset> images(const Shape& input) {
    Random random(5);
    for (const std::string name :
         {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"}) {
      std::string records;
      for (int record = 0; record < (name == "data_batch_1" ? 3 : 2); ++record) {
        records += static_cast<char>(random.below(10));
        for (int value = 0; value < 3072; ++value) records += static_cast<char>(random.bits());
      }
      put(name + ".bin", records);
    }
    options.format = {.input = input, .classes = 10};
    return load().train;
  }

  static bool is_on_host(Batches& batches) { return batches.get(0, 0).input.storage()->on_host(); }

  /// In order, and then jumping about as a resumed run does.
  static void expect_same_bits(Batches& actual, Batches& expected) {
    ASSERT_EQ(actual.count(), expected.count());
    for (const int64_t epoch : {0, 1, 7, 0}) {
      for (int64_t step = 0; step < expected.count(); ++step) {
        const int64_t index = epoch == 7 ? expected.count() - 1 - step : step;
        const auto found = step_inputs(actual.get(epoch, index));
        const auto wanted = step_inputs(expected.get(epoch, index));
        for (size_t part = 0; part < wanted.size(); ++part) {
          ASSERT_EQ(found[part].type(), wanted[part].type());
          ASSERT_TRUE(!wanted[part].defined() || verify::same_bits(found[part].clone(), wanted[part]))
              << "part " << part << " of batch " << index << " in epoch " << epoch;
        }
      }
    }
  }

  void expect_gathered_alike(const std::shared_ptr<const Dataset>& dataset, int64_t batch_size) const {
    const auto training = training_batches(dataset, batch_size, 3, {device});
    EXPECT_FALSE(is_on_host(*training));
    expect_same_bits(*training, *training_batches(dataset, batch_size, 3));
    const auto evaluation = evaluation_batches(dataset, batch_size, {device});
    EXPECT_FALSE(is_on_host(*evaluation));
    expect_same_bits(*evaluation, *evaluation_batches(dataset, batch_size));
  }

  const gpu::Machine intact = gpu::machine();
  const std::shared_ptr<Device> device = cuda_device();
};

TEST_F(DeviceBatches, KernelsMatchTheReference) {
  for (const Precision precision : {Precision::fp32, Precision::mixed_bf16}) {
    verify_kernels(*device, {.precision = precision, .filter = "batching_"}, [](const CaseReport& report) {
      EXPECT_GT(report.kernels, 0) << report.name;
      EXPECT_THAT(report.failures, IsEmpty()) << report.name;
    });
  }
}

TEST_F(DeviceBatches, ImagesHaveTheBitsOfTheHosts) {
  expect_gathered_alike(images({3, 32, 32}), 4);
  options.normalization = {.mean = {0.49, 0.48, 0.45}, .std = {0.25, 0.24, 0.26}};
  options.augmentation = {.crop_padding = 4, .flip = true};
  // The eleventh row joins the second batch.
  expect_gathered_alike(images({3, 32, 32}), 5);
  expect_gathered_alike(images({3072}), 11);
}

TEST_F(DeviceBatches, ResizedCropsAreMadeOnTheHost) {
  options.augmentation = {.flip = true, .resized_crop = ResizedCrop()};
  const auto dataset = images({3, 32, 32});
  const auto training = training_batches(dataset, 4, 3, {device});
  EXPECT_TRUE(is_on_host(*training));
  expect_same_bits(*training, *training_batches(dataset, 4, 3));
}

TEST_F(DeviceBatches, ImagesAsSequencesHaveTheBitsOfTheHosts) {
  put_idx_set(9, 3, 5);
  options = {.format = {.input = {3, 5}, .classes = 9}, .augmentation = {.crop_padding = 5, .flip = true}};
  expect_gathered_alike(load().train, 3);
}

TEST_F(DeviceBatches, TextsHaveTheBitsOfTheHosts) {
  int number = 0;
  for (const char* text : {"", "bad", "good good film", "a very long and very bad film", "no"}) {
    for (const char* part : {"train", "test"})
      put(fmt::format("{}/{}/{}.txt", part, number % 2 == 0 ? "pos" : "neg", number), text);
    ++number;
  }
  options.format = {.input = {4}, .vocabulary = 7, .classes = 2};
  expect_gathered_alike(load().train, 3);
}

TEST_F(DeviceBatches, WithinAnEpochNothingIsUploadedAllocatedOrWaitedFor) {
  options.augmentation = {.crop_padding = 2};
  const auto batches = training_batches(images({3, 32, 32}), 3, 1, {device});
  batches->get(0, 0);
  // Every upload waits for its pinned buffer.
  gpu::machine().runtime.cudaEventSynchronize = [](cudaEvent_t) { return cudaErrorIllegalState; };
  gpu::counters() = {};
  for (int64_t index = 0; index < batches->count(); ++index) batches->get(0, index);
  EXPECT_EQ(gpu::counters().synchronizations, 0);
  EXPECT_EQ(gpu::counters().allocations, 0);
  EXPECT_THROW(batches->get(1, 0), Error);
}

TEST_F(DeviceBatches, ASetThatDoesNotFitIsGatheredOnTheHost) {
  const auto dataset = images({3, 32, 32});
  const auto expect_on_host = [&](size_t room) {
    const auto batches = training_batches(dataset, 4, 1, {device, room});
    EXPECT_TRUE(is_on_host(*batches));
    expect_same_bits(*batches, *training_batches(dataset, 4, 1));
  };
  gpu::machine().memory_bytes = size_t{64} << 20;
  EXPECT_FALSE(is_on_host(*training_batches(dataset, 4, 1, {device, size_t{32} << 20})));
  expect_on_host(gpu::machine().memory_bytes - 3072);
  gpu::machine().memory_bytes = 3072;
  expect_on_host(0);
}

TEST_F(DeviceBatches, SyntheticOnesAreMovedThereOnce) {
  const SampleFormat format{.input = {2, 3, 4}, .classes = 5};
  const auto batches = synthetic_batches(format, 3, 1, device);
  EXPECT_FALSE(is_on_host(*batches));
  expect_same_bits(*batches, *synthetic_batches(format, 3, 1));
}

TEST_F(DeviceBatches, ARunIsTheSameWhereverItsBatchesAreMade) {
  const Workload workload = parse_workload(R"({"input": [3072], "loss": "cross_entropy", "batch": 4,
      "optimizer": {"type": "adam", "lr": 0.001}, "layers": [{"type": "linear", "features": 10}]})",
                                           "w.json");
  options.augmentation = {.crop_padding = 1, .flip = true};
  const auto dataset = images({3072});
  const auto run = [&](const Placement& placement) {
    const Layer model = build_model(workload, 1);
    TrainingStep training = training_step(device, workload, model, /*run_steps=*/6);
    const Progress progress = fit(training, *training_batches(dataset, 4, 1, placement), {.epochs = 2});
    EvaluationStep forward = evaluation_step(device, workload, model);
    const Evaluation scores =
        evaluate(forward, *evaluation_batches(dataset, 4, placement), {.keep_predictions = true});
    write_tensor_file(folder / "model", {.tensors = model.state_dict()});
    return std::tuple(progress.loss, scores.accuracy, scores.outputs.to_vector(),
                      read_tensor_file(folder / "model").tensors.at("0.weight").to_vector());
  };
  EXPECT_EQ(run({device}), run({}));
}

}  // namespace
}  // namespace plumb::test
