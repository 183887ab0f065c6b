#include <cstdio>
#include <fmt/core.h>

#include "commands.h"
#include "devices.h"
#include "outputs.h"
#include "plumb/core/files.h"
#include "plumb/models/build.h"
#include "progress.h"
#include "records.h"
#include "text.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* model_file = "model.safetensors";
constexpr const char* result_file = "result.json";

void refuse_to_overwrite(const fs::path& folder) {
  for (const char* name : {model_file, result_file}) {
    std::error_code unreadable;
    if (fs::exists(folder / name, unreadable)) {
      throw InputError(
          fmt::format("--out {} already holds a run ({}); choose another folder, or add --overwrite",
                      folder.string(), name));
    }
  }
}

void prepare_folder(const fs::path& folder, const fs::path& workload) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw InputError(fmt::format("--out {}: cannot make this folder: {}", folder.string(), error.message()));
  }
  for (const char* name : {model_file, result_file}) check_output("--out", folder / name, {workload});
}

void save_run(const fs::path& folder, const Module& model, const Data& data, std::string_view result) {
  TensorFile checkpoint{.tensors = model.state_dict(), .metadata = data.encoding.to_metadata()};
  write_tensor_file(folder / model_file, checkpoint);
  // Should the next write fail, an earlier run's figures must not pass for those of the new weights.
  fs::remove(folder / result_file);
  write_file(folder / result_file, result);
  fmt::print("wrote {} and {}\n", (folder / model_file).string(), (folder / result_file).string());
}

void print_epoch(const EpochRecord& epoch, int64_t epochs) {
  fmt::print("epoch {}/{}  train loss {:.4f}  {}{:.1f} s\n", epoch.progress.epoch, epochs,
             epoch.progress.loss, epoch.test ? test_scores(*epoch.test) + "  " : "", epoch.train_seconds);
  std::fflush(stdout);
}

/// Trains while showing progress, and adds each epoch's figures to `record`. `score` gives the test part's,
/// if any.
void fit_and_record(TrainingStep& training, Batches& batches, FitOptions length,
                    const std::function<std::optional<Evaluation>()>& score, TrainingRecord& record) {
  const int64_t epochs = ceil_div(length.total_steps(batches), batches.count());
  ProgressDisplay display(epochs);
  const double run_start = steady_seconds();
  double epoch_start = run_start;
  length.on_progress = [&](const Progress& progress) {
    const double epoch_seconds = steady_seconds() - epoch_start;
    display.show(progress, record.train_seconds + epoch_seconds);
    if (!progress.epoch_ended) return;

    record.train_seconds += epoch_seconds;
    const EpochRecord& epoch = record.epochs.emplace_back(EpochRecord{progress, epoch_seconds, score()});
    // Synthetic epochs are a few steps each: too many to print.
    if (epoch.test || progress.epoch == epochs) {
      display.clear();
      print_epoch(epoch, epochs);
    }
    epoch_start = steady_seconds();
  };
  fit(training, batches, length);
  record.seconds = steady_seconds() - run_start;
}

}  // namespace

void train(const TrainOptions& options, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = shared.open_device();
  const Workload workload = shared.workload(options.workload);
  const Summary summary = summarize(workload);
  if (options.out && !options.overwrite) refuse_to_overwrite(*options.out);
  const bool synthetic = options.data.synthetic();
  const Data data = synthetic ? Data{} : options.data.load(workload, {.threads = shared.threads});
  std::unique_ptr<Batches> batches =
      synthetic ? synthetic_batches(summary.format, workload.batch, options.seed, device)
                : training_batches(data.train, workload.batch, options.seed);

  const FitOptions length{.epochs = options.epochs, .steps = options.steps};
  const Layer model = build_model(workload, options.seed);
  TrainingStep training =
      training_step(device, workload, model, length.total_steps(*batches), shared.precision);
  // A batch that the model cannot train on is bad input too, so find out before anything is made or printed.
  const Placement placement{device, room_for(training.plan(step_inputs(batches->get(0, 0))))};
  // Only the plan tells whether the data set can stay on the device too.
  if (!synthetic) batches = training_batches(data.train, workload.batch, options.seed, placement);
  if (options.out) prepare_folder(*options.out, options.workload);

  EvaluationStep forward = evaluation_step(device, workload, model, shared.precision);
  const std::unique_ptr<Batches> test_batches =
      synthetic ? nullptr : evaluation_batches(data.test, workload.batch, placement);
  const auto score = [&]() -> std::optional<Evaluation> {
    if (!test_batches) return std::nullopt;
    return evaluate(forward, *test_batches);
  };

  fmt::print(stderr, "{}: {} parameters, {} samples in batches of {}, seed {}\n{}\n", workload.name,
             with_commas(summary.parameters), with_commas(batches->samples()), workload.batch, options.seed,
             device->description_in(shared.precision));
  if (&batches->get(0, 0).input.storage()->memory() != device->memory().get())
    fmt::print(stderr, "the data set does not fit on the device, so its batches are sent from the host\n");
  print_notices(*device);
  TrainingRecord record{.workload = workload.name,
                        .data = options.data.path,
                        .batch_size = workload.batch,
                        .seed = options.seed};
  fit_and_record(training, *batches, length, score, record);
  if (shared.precision == Precision::mixed_fp16) {
    const LossScale scaling = training.optimizer().loss_scale();
    fmt::print("loss scaling skipped {} of {} steps, and ended at a scale of {}\n", scaling.skipped_steps,
               record.epochs.back().progress.step, scaling.scale);
  }
  if (options.out) save_run(*options.out, model, data, to_json(record, shared, *device));
}

}  // namespace plumb::cli
