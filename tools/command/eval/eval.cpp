#include <fmt/core.h>

#include "cli/outputs.h"
#include "cli/text.h"
#include "commands.h"
#include "eval/predictions.h"
#include "eval/scores.h"
#include "model/memory_budget.h"
#include "plumb/models/build.h"
#include "plumb/models/imported.h"
#include "plumb/models/saved_weights.h"
#include "plumb/models/workload_batches.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

/// Any file in a data set's folder may be part of it, but for earlier predictions.
void check_not_part_of_data(const fs::path& predictions, const fs::path& data) {
  std::error_code unreadable;
  if (!fs::is_regular_file(predictions, unreadable) || holds_predictions(predictions)) return;
  const fs::path file = fs::canonical(predictions, unreadable);
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::equivalent(folder, data, unreadable)) {
      throw InputError(
          fmt::format("--predictions would overwrite {}, in the data set's folder; choose another path",
                      predictions.string()));
    }
  }
}

void check_classes(const Workload& workload, const Data& data, const EvalOptions& options) {
  const int64_t known = summarize(workload).format.classes;
  if (data.format.classes <= known) return;
  throw InputError(fmt::format("{} has {} classes, but {} predicts only {}", options.data.path,
                               data.format.classes, options.weights, known));
}

void print_scores(const Evaluation& evaluation, const Data& data, int64_t batch_size) {
  const Scores scores = Scores::of(evaluation, data.encoding);
  fmt::print("{} samples  {}\n", with_commas(evaluation.samples), scores.text("test"));
  if (const std::optional<double> plain = last_value_rmse(data, batch_size))
    fmt::print("{}\n", beside_last_value(scores, *plain));
}

/// Scores the test part, or predicts it if it has no labels.
void report_test_part(EvaluationStep& forward, const std::shared_ptr<Device>& device, const Data& data,
                      int64_t batch_size, const EvalOptions& options) {
  // These stay on the host, for planning and for the labels of the predictions.
  const std::unique_ptr<Batches> batches = evaluation_batches(data.test, batch_size);
  const bool labelled = batches->get(0, 0).target.defined();
  const Placement placement{device, room_for(forward.plan(step_inputs(batches->get(0, 0))))};
  const Evaluation evaluation = evaluate(forward, *evaluation_batches(data.test, batch_size, placement),
                                         {.keep_predictions = options.predictions || !labelled});

  const auto predictions = [&](const AppendBytes& append) {
    write_predictions(append, data, *batches, evaluation.outputs);
  };
  if (options.predictions) write_file(*options.predictions, predictions);
  if (labelled) {
    print_scores(evaluation, data, batch_size);
  } else if (options.predictions) {
    fmt::print("{} samples with no labels  wrote {}\n", with_commas(evaluation.samples),
               *options.predictions);
  } else {
    predictions([](std::string_view text) { fmt::print("{}", text); });
  }
}

void print_forecast(EvaluationStep& forward, const Data& data) {
  const double scaled =
      forward(evaluation_batches(data.forecast, 1)->get(0, 0))[EvaluationStep::output].item();
  fmt::print("forecast for {}: {:.7g}\n", data.forecast_name, target_scaling(data.encoding).undo(scaled));
}

}  // namespace

void eval(const EvalOptions& given, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = shared.open_device();
  const Workload written = shared.workload(given.workload);
  EvalOptions options = given;
  if (options.weights.empty() && !written.graph) throw InputError("--weights is required");
  if (options.weights.empty()) options.weights = written.graph->weights_path();
  if (options.data.synthetic())
    throw InputError("--data synthetic has no test part to score; give a data set");
  if (options.predictions) {
    check_not_part_of_data(*options.predictions, options.data.path);
    check_output("--predictions", *options.predictions,
                 {options.workload, options.weights, options.data.path, options.data.word_vectors});
  }
  require_room_for(*device, written, shared.precision, {.mode = Mode::eval});
  require_room_for(options.weights);
  SavedWeights saved = SavedWeights::read(options.weights);
  // Weights from elsewhere tell only by their shape how many classes they know.
  Adaptation as_trained = saved.adaptation;
  if (!as_trained.outputs && written.loss == Loss::cross_entropy) as_trained.outputs = saved.outputs(written);
  const Data data =
      options.data.load(as_trained.apply_to(written),
                        {.encoding = saved.encoding, .test_only = true, .threads = shared.threads});
  if (!data.test && !data.forecast)
    throw InputError(fmt::format("{} has no test part to score", options.data.path));
  if (!data.test && options.predictions) {
    throw InputError(fmt::format("{} is only long enough for the forecast, so leave out --predictions",
                                 options.data.path));
  }
  const Workload workload = saved.adaptation_for(written, data).apply_to(written);
  check_classes(workload, data, options);
  if (data.test && workload.graph)
    require_rows(workload, *evaluation_batches(data.test, workload.batch), "test");

  const MemoryBudget budget(*device, workload, shared.precision,
                            {.mode = Mode::eval,
                             .rows = data.test ? std::min(workload.batch, data.test->size()) : 1,
                             .batches = 2});
  const Layer model = build_model(workload, /*seed=*/0);
  saved.load_into(model);
  saved.tensors.clear();
  store_weights_for(shared.precision, model);
  EvaluationStep forward = evaluation_step(device, workload, model, shared.precision);
  budget.check_evaluation(model);

  for (const std::string& notice : data.notices) fmt::print(stderr, "{}\n", notice);
  if (data.encoding.vocabulary && !saved.encoding.vocabulary) {
    fmt::print(stderr, "{} has no vocabulary, so it was built from the training texts in {}\n",
               options.weights, options.data.path);
  }
  if (device->emulates(shared.precision))
    fmt::print(stderr, "{}\n", device->description_in(shared.precision));

  if (data.test) report_test_part(forward, device, data, workload.batch, options);
  if (data.forecast) print_forecast(forward, data);
}

}  // namespace plumb::cli
