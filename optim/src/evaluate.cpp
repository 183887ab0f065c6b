#include <algorithm>
#include <limits>

#include "plumb/optim/fit.h"

namespace plumb {
namespace {

/// Appends the place of each row's first largest score, and returns how many of those are the row's label,
/// unless that is ignored.
int64_t predict_classes(std::span<const float> scores, std::span<const int64_t> labels,
                        std::optional<int64_t> ignored, std::vector<int64_t>& classes) {
  const size_t width = scores.size() / labels.size();
  int64_t correct = 0;
  for (size_t row = 0; row < labels.size(); ++row) {
    const std::span<const float> row_scores = scores.subspan(row * width, width);
    classes.push_back(std::ranges::max_element(row_scores) - row_scores.begin());
    correct += classes.back() == labels[row] && labels[row] != ignored ? 1 : 0;
  }
  return correct;
}

}  // namespace

Evaluation evaluate(EvaluationStep& step, Batches& batches, const EvaluateOptions& options) {
  if (batches.count() < 1) throw InputError("there are no batches to evaluate");
  Evaluation evaluation;
  double loss_sum = 0;
  int64_t correct = 0;
  Shape output_shape;
  std::vector<float> outputs;
  std::vector<int64_t> classes;

  for (int64_t index = 0; index < batches.count(); ++index) {
    const Batch& batch = batches.get(0, index);
    if (!batch.target.defined() && !options.keep_predictions) throw InputError("evaluation needs targets");
    const Tensors& results = step(batch);
    evaluation.samples += batch.rows();
    const double loss = batch.target.defined() ? results[EvaluationStep::loss].item()
                                               : std::numeric_limits<double>::quiet_NaN();
    const double weight = results.size() > EvaluationStep::loss_weight
                              ? results[EvaluationStep::loss_weight].item()
                              : static_cast<double>(batch.rows());
    if (weight != 0) loss_sum += loss * weight;
    evaluation.loss_weight += weight;

    output_shape = results[EvaluationStep::output].shape();
    const std::vector<float> output = results[EvaluationStep::output].to_vector();
    if (batch.target.type() == TensorType{{batch.rows()}, DType::int64}) {
      const std::vector<int64_t> labels = batch.target.to_vector<int64_t>();
      correct += predict_classes(output, labels, step.ignored_label(), classes);
      evaluation.labelled_samples +=
          std::ranges::count_if(labels, [&](int64_t label) { return label != step.ignored_label(); });
    }
    if (options.keep_predictions) outputs.insert(outputs.end(), output.begin(), output.end());
    if (options.should_stop && options.should_stop()) break;
  }

  evaluation.loss = loss_sum / evaluation.loss_weight;
  if (!classes.empty())
    evaluation.accuracy = static_cast<double>(correct) / static_cast<double>(evaluation.labelled_samples);
  if (options.keep_predictions) {
    evaluation.outputs = Tensor::from(output_shape.with(0, evaluation.samples), outputs);
    if (!classes.empty()) evaluation.classes = Tensor::from({evaluation.samples}, classes);
  }
  return evaluation;
}

}  // namespace plumb
