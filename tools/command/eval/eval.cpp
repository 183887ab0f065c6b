#include <cmath>
#include <fmt/core.h>

#include "cli/outputs.h"
#include "commands.h"
#include "eval/predictions.h"
#include "eval/scores.h"
#include "eval/test_part.h"
#include "model/files_read.h"
#include "model/memory_budget.h"
#include "plumb/models/build.h"
#include "plumb/models/imported.h"
#include "plumb/models/saved_weights.h"
#include "plumb/models/workload_batches.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

/// Any file in a data set's folder may be part of it, but for earlier predictions.
void check_not_part_of_data(std::string_view option, const fs::path& output, const fs::path& data) {
  std::error_code unreadable;
  if (!fs::is_regular_file(output, unreadable) || holds_predictions(output)) return;
  const fs::path file = fs::canonical(output, unreadable);
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::equivalent(folder, data, unreadable)) {
      throw InputError(fmt::format("{} would overwrite {}, in the data set's folder; choose another path",
                                   option, output.string()));
    }
  }
}

void check_outputs(const Workload& workload, const EvalOptions& options) {
  for (const auto& [option, output] :
       {std::pair{"--predictions", options.predictions}, {"--confusion", options.confusion}}) {
    if (!output) continue;
    check_not_part_of_data(option, *output, options.data.path);
    check_output(option, *output,
                 files_read(workload, {options.workload, options.weights, options.data.path,
                                       options.data.word_vectors}));
  }
  const auto place_of = [](const fs::path& file) { return fs::weakly_canonical(fs::absolute(file)); };
  if (options.predictions && options.confusion &&
      place_of(*options.predictions) == place_of(*options.confusion))
    throw InputError("--predictions and --confusion name the same file; choose another path for one");
}

void check_classes(const Workload& workload, const Data& data, const EvalOptions& options) {
  const int64_t known = summarize(workload).format.classes;
  if (data.format.classes <= known) return;
  throw InputError(fmt::format("{} has {} classes, but {} predicts only {}", options.data.path,
                               data.format.classes, options.weights, known));
}

void print_forecast(EvaluationStep& forward, const Workload& workload, const Data& data) {
  const double scaled =
      forward(evaluation_batches(data.forecast, 1)->get(0, 0))[EvaluationStep::output].item();
  const bool is_logit = workload.graph && workload.graph->binary_output == BinaryOutput::logit;
  fmt::print("forecast for {}: {:.7g}\n", data.forecast_name,
             is_logit ? 1 / (1 + std::exp(-scaled)) : target_scaling(data.encoding).undo(scaled));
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
  check_outputs(written, options);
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
  check_class_options(workload, data, options);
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
  if (given.weights.empty())
    fmt::print(stderr, "with no --weights, this scores the imported weights, {}\n", options.weights);
  if (data.encoding.vocabulary && !saved.encoding.vocabulary) {
    fmt::print(stderr, "{} has no vocabulary, so it was built from the training texts in {}\n",
               options.weights, options.data.path);
  }
  if (device->emulates(shared.precision))
    fmt::print(stderr, "{}\n", device->description_in(shared.precision));

  if (data.test) report_test_part(forward, device, workload, data, options);
  if (data.forecast) print_forecast(forward, workload, data);
}

}  // namespace plumb::cli
