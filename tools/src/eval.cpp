#include <algorithm>
#include <fmt/format.h>

#include "commands.h"
#include "outputs.h"
#include "plumb/bench/exact_steps.h"
#include "plumb/core/files.h"
#include "plumb/models/build.h"
#include "plumb/optim/fit.h"
#include "text.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

/// No data set that Plumb reads has CSV files, so only those may be replaced inside its folder.
void check_not_part_of_data(const fs::path& predictions, const fs::path& data) {
  std::error_code unreadable;
  const fs::path file = fs::canonical(predictions, unreadable);
  if (unreadable || file.extension() == ".csv") return;
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::equivalent(folder, data, unreadable)) {
      throw InputError(
          fmt::format("--predictions would overwrite {}, in the data set's folder; choose another path",
                      predictions.string()));
    }
  }
}

void write_predictions(const fs::path& path, const Evaluation& evaluation, Batches& batches) {
  const std::span<float> outputs = evaluation.outputs.data<float>();
  const std::span<int64_t> predicted = evaluation.classes.data<int64_t>();
  const int64_t classes = evaluation.outputs.shape()[1];
  write_file(path, [&](const AppendBytes& append) {
    append("sample,label,predicted");
    for (int64_t index = 0; index < classes; ++index) append(fmt::format(",logit_{}", index));
    append("\n");
    int64_t sample = 0;
    for (int64_t index = 0; index < batches.count(); ++index) {
      for (const int64_t label : batches.get(0, index).target.data<int64_t>()) {
        append(fmt::format("{},{},{},{}\n", sample, label, predicted[sample],
                           fmt::join(outputs.subspan(sample * classes, classes), ",")));
        ++sample;
      }
    }
  });
}

}  // namespace

void eval(const EvalOptions& options, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = shared.open_device();
  const Workload workload = shared.workload(options.workload);
  if (options.predictions) {
    check_not_part_of_data(*options.predictions, options.data.path);
    check_output("--predictions", *options.predictions, {options.workload, options.weights});
  }
  const Layer model = build_model(workload, /*seed=*/0);
  const Metadata metadata = load_weights(model, options.weights);

  const Encoding saved = Encoding::from_metadata(metadata);
  const Data data =
      options.data.load(workload, {.encoding = saved, .test_only = true, .threads = shared.threads});
  if (data.encoding.vocabulary && !saved.vocabulary) {
    fmt::print(stderr, "{} has no vocabulary, so it was built from the training texts in {}\n",
               options.weights, options.data.path);
  }

  // These stay on the host, for planning and for the labels of the predictions.
  const std::unique_ptr<Batches> batches = evaluation_batches(data.test, workload.batch);
  EvaluationStep forward = evaluation_step(device, workload, model, shared.precision);
  const Placement placement{device, room_for(forward.plan(step_inputs(batches->get(0, 0))))};
  const Evaluation evaluation = evaluate(forward, *evaluation_batches(data.test, workload.batch, placement),
                                         {.keep_predictions = options.predictions.has_value()});
  if (options.predictions) write_predictions(*options.predictions, evaluation, *batches);
  if (device->emulates(shared.precision))
    fmt::print(stderr, "{}\n", device->description_in(shared.precision));
  fmt::print("{} samples  {}\n", with_commas(evaluation.samples), test_scores(evaluation));
}

}  // namespace plumb::cli
