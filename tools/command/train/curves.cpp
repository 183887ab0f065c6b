#include "train/curves.h"

#include <cmath>
#include <functional>

#include "cli/plot.h"

namespace plumb::cli {
namespace {

using ValueOf = std::function<std::optional<double>(const EpochRecord&)>;

/// Unless no epoch has a finite value.
void add(Panel& panel, Curve curve, const History& history, const ValueOf& value_of, double factor = 1) {
  for (const EpochRecord& row : history.rows) {
    if (const std::optional<double> value = value_of(row); value && std::isfinite(*value))
      curve.points.push_back({static_cast<double>(row.epoch), *value * factor});
  }
  if (!curve.points.empty()) panel.curves.push_back(std::move(curve));
}

void add_scores(Panel& panel, const History& history, std::optional<double> Scores::* score,
                double factor = 1) {
  const auto validation = [=](const EpochRecord& row) { return row.validation.*score; };
  const auto test = [=](const EpochRecord& row) { return row.test.*score; };
  add(panel, {"validation", plot_colours[1]}, history, validation, factor);
  add(panel, {"test", plot_colours[2]}, history, test, factor);
}

}  // namespace

std::string learning_curves(const TrainingRecord& record) {
  const History& history = record.history;
  std::array panels{Panel{"loss", "epoch"}, Panel{"accuracy, %", "epoch"},
                    Panel{"root mean square error", "epoch"}};
  auto& [loss, accuracy, error] = panels;
  add(loss, {"train", plot_colours[0]}, history, &EpochRecord::train_loss);
  add_scores(loss, history, &Scores::loss);
  add_scores(accuracy, history, &Scores::accuracy, 100);
  add_scores(error, history, &Scores::rmse);
  add(error, {"repeating the last value", "#777777"}, history,
      [&](const EpochRecord& /*row*/) { return record.last_value_rmse; });
  return plot(
      {.title = record.workload.name, .when_empty = "No epoch has ended yet.", .columns = panels.size()},
      panels);
}

}  // namespace plumb::cli
