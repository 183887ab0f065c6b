#include "train/training_task.h"

#include <fmt/core.h>
#include <utility>

#include "model/memory_budget.h"
#include "plumb/models/build.h"
#include "plumb/optim/checkpoint.h"
#include "train/run_folder.h"
#include "train/run_identity.h"

namespace plumb::cli {
namespace {

/// A run that read its data by earlier rules.
struct EarlierRun {
  std::filesystem::path checkpoint;
  Encoding encoding;
  std::string fingerprint;
};

std::optional<EarlierRun> earlier_run_to_resume(const TrainOptions& options) {
  if (!options.resume || !options.out) return std::nullopt;
  const std::filesystem::path path = RunFolder::checkpoint_in(*options.out);
  try {
    Metadata metadata = read_weights_metadata(path);
    EarlierRun run{path, Encoding::from_metadata(metadata), RunIdentity::data_in(metadata[RunIdentity::key])};
    if (run.encoding.version < Encoding::newest_version) return run;
  } catch (const InputError&) {
    // resume() says what is wrong with it, or that there is none.
    return std::nullopt;
  }
  return std::nullopt;
}

/// By today's rules, unless only its own saved reading gives a run the data that it had.
Data load_for_run(const Workload& workload, const TrainOptions& options, const DataArguments::Use& use,
                  bool& as_before) {
  const std::optional<EarlierRun> run = earlier_run_to_resume(options);
  if (!run) return options.data.load(workload, use);
  std::string refusal;
  const auto load_as_before = [&](const std::optional<Encoding>& encoding) -> std::optional<Data> {
    DataArguments::Use trial = use;
    trial.encoding = encoding;
    try {
      Data data = options.data.load(workload, trial);
      if (data.fingerprint == run->fingerprint) return data;
    } catch (const InputError& error) {
      refusal = error.what();
    }
    return std::nullopt;
  };
  if (std::optional<Data> data = load_as_before(use.encoding)) return std::move(*data);
  refusal.clear();
  if (std::optional<Data> data = load_as_before(run->encoding)) {
    as_before = true;
    data->notices.emplace_back(
        "the data is read as the earlier Plumb that began this run read it; a new run would not");
    return std::move(*data);
  }
  if (options.overwrite) return options.data.load(workload, use);
  throw InputError(fmt::format(
      "cannot resume from {0}: {1}; start a new run from it with --weights {0} and another --out, or add "
      "--overwrite to start again",
      run->checkpoint.string(),
      !refusal.empty()
          ? refusal
          : "its data set is another, or was read by an earlier Plumb that cut words at their marks, "
            "misread totals and stray quotes, or decoded images otherwise"));
}

}  // namespace

TrainingTask::TrainingTask(const Workload& written, const TrainOptions& options,
                           const DataArguments::Use& use) {
  if (options.weights) {
    require_room_for(*options.weights);
    start_ = SavedWeights::read(*options.weights);
    start_digest_ = digest_of(start_->tensors);
    adaptation_ = start_->adaptation;
  }
  if (!options.data.synthetic()) read_data(written, options, use);
  if (options.keeps_best() && !data_.validation) {
    throw InputError(fmt::format(
        "{} is judged on a validation part, and {}", options.patience ? "--patience" : "--keep-best",
        options.data.synthetic() ? "synthetic data has none" : "there is none; add --validation 0.1"));
  }
  workload_ = adaptation_.apply_to(written);
  if (const std::string changes = adaptation_.text(); !changes.empty())
    notices_.push_back(fmt::format("to fit the data, {} is given {}", workload_.name, changes));
}

void TrainingTask::read_data(const Workload& written, const TrainOptions& options, DataArguments::Use use) {
  // The saved layers expect their own vocabulary and scaling, but the classes are those of the new data.
  if (start_) {
    use.encoding = start_->encoding;
    use.encoding->classes.clear();
  }
  adaptation_.outputs.reset();
  data_ = load_for_run(adaptation_.apply_to(written), options, use, reads_as_before_);
  notices_ = data_.notices;
  if (start_ && data_.embedding.defined()) {
    throw InputError("--weights and --word-vectors would both start the embedding; leave one of them out");
  }
  if (start_ && data_.encoding.vocabulary && !start_->encoding.vocabulary) {
    notices_.push_back(
        fmt::format("{} has no vocabulary, so it was built from the training texts", start_->path.string()));
  }
  const std::optional<Shape> saved_embedding = adaptation_.embedding;
  adaptation_ = Adaptation::between(written, data_);
  if (start_) adaptation_.embedding = saved_embedding;
}

Layer TrainingTask::build(uint64_t seed) {
  Layer model = build_model(workload_, seed);
  if (data_.embedding.defined()) {
    const std::optional<std::string> name = embedding_name(workload_);
    if (!name) throw InputError("--word-vectors can only start an embedding that is the first layer");
    model.state_dict().at(*name + ".weight").copy_from(std::exchange(data_.embedding, {}));
  }
  if (!start_ && workload_.graph) start_digest_ = digest_of(model.state_dict());
  if (!start_) return model;

  LoadOptions loading;
  if (start_->has_other_head(workload_, data_)) {
    loading.except = {*head_name(workload_)};
    notices_.push_back(fmt::format("{} predicts other classes or outputs, so layer \"{}\" starts afresh",
                                   start_->path.string(), loading.except[0]));
  }
  start_->load_into(model, loading);
  start_.reset();
  return model;
}

}  // namespace plumb::cli
