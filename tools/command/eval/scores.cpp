#include "eval/scores.h"

#include <cmath>
#include <fmt/core.h>

#include "plumb/models/imported.h"

namespace plumb::cli {

Scaling target_scaling(const Encoding& encoding) {
  return encoding.target ? encoding.target->scaling : Scaling();
}

Scores Scores::of(const Evaluation& evaluation, const Encoding& encoding, const Workload& workload) {
  Scores scores{evaluation.loss, evaluation.accuracy};
  if (workload.graph ? workload.graph->loss_is_mse : workload.loss == Loss::mse)
    scores.rmse = std::sqrt(evaluation.loss) * target_scaling(encoding).deviation;
  return scores;
}

std::string Scores::text(std::string_view part) const {
  std::string figures = fmt::format("{} loss {:.4f}", part, loss.value_or(NAN));
  if (accuracy) figures += fmt::format("  {} accuracy {:.2f}%", part, 100 * *accuracy);
  if (rmse) figures += fmt::format("  {} rmse {:.6g}", part, *rmse);
  return figures;
}

std::optional<double> last_value_rmse(const Data& data, int64_t batch_size) {
  if (data.last_values.empty()) return std::nullopt;
  const std::unique_ptr<Batches> batches = evaluation_batches(data.test, batch_size);
  double squares = 0;
  size_t sample = 0;
  for (int64_t index = 0; index < batches->count(); ++index) {
    const Tensor& targets = batches->get(0, index).target;
    if (!targets.defined()) return std::nullopt;
    for (const double target : targets.data()) squares += std::pow(target - data.last_values.at(sample++), 2);
  }
  return std::sqrt(squares / static_cast<double>(sample)) * target_scaling(data.encoding).deviation;
}

std::string beside_last_value(const Scores& test, double last_value_rmse) {
  if (!test.rmse) return fmt::format("repeating the last value gives a test rmse of {:.6g}", last_value_rmse);
  return fmt::format("test rmse {:.6g}, and {:.6g} by repeating the last value", *test.rmse, last_value_rmse);
}

}  // namespace plumb::cli
