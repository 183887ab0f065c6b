#include <algorithm>
#include <limits>

#include "plumb/optim/fit.h"

namespace plumb {
namespace {

/// The place of each row's first largest score.
std::vector<int64_t> largest_places(std::span<const float> scores, size_t rows) {
  const size_t width = scores.size() / rows;
  std::vector<int64_t> places(rows);
  for (size_t row = 0; row < rows; ++row) {
    const std::span<const float> row_scores = scores.subspan(row * width, width);
    places[row] = std::ranges::max_element(row_scores) - row_scores.begin();
  }
  return places;
}

/// One for each label, or none if the targets are no classes.
std::vector<int64_t> predicted_classes(const EvaluationStep& step, const Batch& batch,
                                       const Tensors& results) {
  if (results.size() > EvaluationStep::classes) return results[EvaluationStep::classes].to_vector<int64_t>();
  if (step.has_own_loss() || batch.target.type() != TensorType{{batch.rows()}, DType::int64}) return {};
  return largest_places(results[EvaluationStep::output].to_vector(), batch.rows());
}

}  // namespace

std::vector<int64_t> labels_of(const Tensor& target) {
  if (target.dtype() == DType::int64) return target.to_vector<int64_t>();
  const std::vector<float> probabilities = target.to_vector();
  std::vector<int64_t> labels(probabilities.size());
  std::ranges::transform(probabilities, labels.begin(), [](float each) { return each > 0.5F ? 1 : 0; });
  return labels;
}

Evaluation evaluate(EvaluationStep& step, Batches& batches, const EvaluateOptions& options) {
  if (batches.count() < 1) throw InputError("there are no batches to evaluate");
  Evaluation evaluation;
  double loss_sum = 0;
  int64_t correct = 0;
  Shape output_shape;
  std::optional<Shape> labels_shape;
  std::vector<float> outputs;
  std::vector<int64_t> classes;

  for (int64_t index = 0; index < batches.count(); ++index) {
    const Batch& batch = batches.get(0, index);
    const Tensors& results = step(batch);
    const auto result_or = [&](size_t place, double otherwise) {
      return place < results.size() && results[place].defined() ? results[place].item() : otherwise;
    };
    if (results.size() <= EvaluationStep::loss && !options.keep_predictions && !options.on_batch)
      throw InputError("evaluation needs targets");
    evaluation.samples += batch.rows();
    const double loss = result_or(EvaluationStep::loss, std::numeric_limits<double>::quiet_NaN());
    const double weight = result_or(EvaluationStep::loss_weight, static_cast<double>(batch.rows()));
    if (weight != 0) loss_sum += loss * weight;
    evaluation.loss_weight += weight;

    const std::vector<int64_t> predicted = predicted_classes(step, batch, results);
    if (!predicted.empty()) {
      labels_shape = batch.target.shape();
      const std::vector<int64_t> labels = labels_of(batch.target);
      for (size_t place = 0; place < labels.size(); ++place) {
        if (labels[place] == step.ignored_label()) continue;
        ++evaluation.labelled_samples;
        correct += predicted.at(place) == labels[place] ? 1 : 0;
      }
    }
    if (options.keep_predictions) {
      output_shape = results[EvaluationStep::output].shape();
      const std::vector<float> output = results[EvaluationStep::output].to_vector();
      outputs.insert(outputs.end(), output.begin(), output.end());
      classes.insert(classes.end(), predicted.begin(), predicted.end());
    }
    if (options.on_batch) options.on_batch(batch, results[EvaluationStep::output]);
    if (options.should_stop && options.should_stop()) break;
  }

  evaluation.loss = loss_sum / evaluation.loss_weight;
  if (labels_shape)
    evaluation.accuracy = static_cast<double>(correct) / static_cast<double>(evaluation.labelled_samples);
  if (options.keep_predictions) {
    evaluation.outputs = Tensor::from(output_shape.with(0, evaluation.samples), outputs);
    if (labels_shape) evaluation.classes = Tensor::from(labels_shape->with(0, evaluation.samples), classes);
  }
  return evaluation;
}

}  // namespace plumb
