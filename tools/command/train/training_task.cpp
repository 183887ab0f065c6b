#include "train/training_task.h"

#include <fmt/core.h>
#include <utility>

#include "plumb/models/build.h"
#include "train/run_identity.h"

namespace plumb::cli {

TrainingTask::TrainingTask(const Workload& written, const TrainOptions& options,
                           const DataArguments::Use& use) {
  if (options.weights) {
    start_ = SavedWeights::read(*options.weights);
    start_digest_ = digest_of(start_->tensors);
    adaptation_ = start_->adaptation;
  }
  if (!options.data.synthetic()) read_data(written, options.data, use);
  if (options.keeps_best() && !data_.validation) {
    throw InputError(fmt::format(
        "{} is judged on a validation part, and {}", options.patience ? "--patience" : "--keep-best",
        options.data.synthetic() ? "synthetic data has none" : "there is none; add --validation 0.1"));
  }
  workload_ = adaptation_.apply_to(written);
  if (const std::string changes = adaptation_.text(); !changes.empty())
    notices_.push_back(fmt::format("to fit the data, {} is given {}", workload_.name, changes));
}

void TrainingTask::read_data(const Workload& written, const DataArguments& arguments,
                             DataArguments::Use use) {
  // The saved layers expect their own vocabulary and scaling, but the classes are those of the new data.
  if (start_) {
    use.encoding = start_->encoding;
    use.encoding->classes.clear();
  }
  adaptation_.outputs.reset();
  data_ = arguments.load(adaptation_.apply_to(written), use);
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

bool TrainingTask::needs_new_head() const {
  const std::optional<int64_t> saved = start_->outputs(workload_);
  if (!saved) return false;
  const std::vector<std::string>& before = start_->encoding.classes;
  const std::vector<std::string>& now = data_.encoding.classes;
  return *saved != summarize(workload_).layers.back().output[-1] ||
         (!before.empty() && !now.empty() && before != now);
}

Layer TrainingTask::build(uint64_t seed) {
  Layer model = build_model(workload_, seed);
  if (data_.embedding.defined()) {
    const std::optional<std::string> name = embedding_name(workload_);
    if (!name) throw InputError("--word-vectors can only start an embedding that is the first layer");
    model.state_dict().at(*name + ".weight").copy_from(std::exchange(data_.embedding, {}));
  }
  if (!start_) return model;

  LoadOptions loading;
  if (needs_new_head()) {
    loading.except = {*head_name(workload_)};
    notices_.push_back(fmt::format("{} predicts other classes or outputs, so layer \"{}\" starts afresh",
                                   start_->path.string(), loading.except[0]));
  }
  start_->load_into(model, loading);
  start_.reset();
  return model;
}

}  // namespace plumb::cli
