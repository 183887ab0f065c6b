#include "records.h"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "plumb/bench/profile.h"
#include "plumb/models/workload_file.h"

namespace plumb::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;

/// A path need not be UTF-8.
std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// JSON has null for a number that is not finite, too.
Json json_of(std::optional<double> figure) {
  return figure && std::isfinite(*figure) ? Json(*figure) : Json();
}

Json json_of(const Setting& setting) {
  return {{"device", setting.device},
          {"kernels", setting.kernels},
          {"precision", setting.precision},
          {"emulated", setting.emulated},
          {"threads", setting.threads}};
}

std::string document(const Json& body, const Setting& setting) {
  Json whole = {{"format_version", format_version}, {"plumb_version", PLUMB_VERSION}};
  whole.update(json_of(setting));
  whole.update(body);
  return text_of(whole, 2) + "\n";
}

/// Calls `visit` with the key and the value of each figure that depends on the weights.
void for_each_figure(auto& epoch, const auto& visit) {
  visit("train_loss", epoch.train_loss);
  visit("validation_loss", epoch.validation.loss);
  visit("validation_accuracy", epoch.validation.accuracy);
  visit("validation_rmse", epoch.validation.rmse);
  visit("test_loss", epoch.test.loss);
  visit("test_accuracy", epoch.test.accuracy);
  visit("test_rmse", epoch.test.rmse);
}

void add_figures(Json& object, const EpochRecord& epoch) {
  for_each_figure(epoch,
                  [&](const char* key, std::optional<double> figure) { object[key] = json_of(figure); });
}

Json json_of(const EpochRecord& epoch) {
  Json row = {{"epoch", epoch.epoch},
              {"steps", epoch.steps},
              {"skipped_steps", epoch.skipped_steps},
              {"train_seconds", epoch.train_seconds}};
  add_figures(row, epoch);
  return row;
}

Json rows_of(const History& history) {
  Json rows = Json::array();
  for (const EpochRecord& epoch : history.rows) rows.push_back(json_of(epoch));
  return rows;
}

EpochRecord epoch_from(const Json& row) {
  EpochRecord epoch{.epoch = row.at("epoch"),
                    .steps = row.at("steps"),
                    .skipped_steps = row.at("skipped_steps"),
                    .train_seconds = row.at("train_seconds")};
  for_each_figure(epoch, [&](const char* key, std::optional<double>& figure) {
    if (!row.at(key).is_null()) figure = row.at(key).get<double>();
  });
  return epoch;
}

/// In the words of a workload file, with the keys that it would leave out.
Json optimizer_of(const Workload& workload) {
  const Json file = Json::parse(to_json(workload));
  Json optimizer = file.at("optimizer");
  for (const char* key : {"schedule", "clip_norm"}) optimizer[key] = file.value(key, Json());
  for (const char* key : {"parameter_groups", "freeze"}) optimizer[key] = file.value(key, Json::array());
  return optimizer;
}

Json bench_result(const BenchRecord& record) {
  const StepTime& time = record.time;
  Json result = {
      {"workload", record.workload},
      {"batch_size", record.batch_size},
      {"step_ms", {{"median", 1e3 * time.median}, {"low", 1e3 * time.low}, {"high", 1e3 * time.high}}},
      {"samples_per_second", record.samples_per_second()},
      {"flops", record.flops},
      {"windows", time.windows},
      {"steps_per_window", time.steps_per_window},
      {"skipped_steps", time.skipped_steps}};
  const std::vector<std::string_view> phases = phases_of(record.kernels);
  for (size_t i = 0; i < phases.size(); ++i) {
    const KernelTime& kernel = record.kernels[i];
    result["profile"].push_back({{"layer", kernel.origin.module},
                                 {"phase", phases[i]},
                                 {"node", kernel.node},
                                 {"kernel", kernel.kernel},
                                 {"ms", 1e3 * kernel.seconds},
                                 {"flops", kernel.flops}});
  }
  return result;
}

}  // namespace

Setting Setting::of(const SharedOptions& shared, const Device& device) {
  return {device.description(), shared.kernels, std::string(name_of(shared.precision)),
          device.emulates(shared.precision), shared.threads};
}

void TrainingRecord::add_training(double elapsed) {
  seconds += elapsed;
  train_seconds += elapsed;
  epoch_seconds += elapsed;
}

std::string to_json(const std::vector<BenchRecord>& records, const Setting& setting) {
  Json body;
  for (const BenchRecord& record : records) body["results"].push_back(bench_result(record));
  return document(body, setting);
}

std::string to_json(const TrainingRecord& record) {
  const EpochRecord& last = record.history.rows.back();
  Json body = {{"workload", record.workload.name},
               {"data", record.data},
               {"batch_size", record.batch_size},
               {"seed", record.seed},
               {"optimizer", optimizer_of(record.workload)},
               {"seconds", record.seconds},
               {"train_seconds", record.train_seconds},
               {"samples_per_second", static_cast<double>(record.samples) / record.train_seconds},
               {"steps", last.steps},
               {"skipped_steps", last.skipped_steps},
               {"stopped_early", record.stopped_early},
               {"weights_epoch", record.kept.epoch}};
  add_figures(body, record.kept);
  body["last_value_rmse"] = json_of(record.last_value_rmse);
  body["ranks"] = record.ranks != nullptr ? record.ranks->team().size() : 1;
  if (record.ranks != nullptr) {
    for (const ForecastErrors& errors : record.ranks->forecast_errors()) {
      Json& of_rank = body["forecast_errors"].emplace_back();
      for (const Forecaster forecaster : all_forecasters)
        of_rank[std::string(name_of(forecaster))] = errors[static_cast<size_t>(forecaster)];
    }
  }
  body["epochs"] = rows_of(record.history);
  return document(body, record.setting);
}

std::string to_csv(const History& history) {
  const Json rows = rows_of(history);
  const Json blank = json_of(EpochRecord());
  std::vector<std::string> columns;
  for (const auto& column : blank.items()) {
    const auto has_it = [&](const Json& row) { return !row[column.key()].is_null(); };
    if (has_it(blank) || std::any_of(rows.begin(), rows.end(), has_it)) columns.push_back(column.key());
  }
  std::string table = fmt::format("{}\n", fmt::join(columns, ","));
  for (const Json& row : rows) {
    for (const std::string& column : columns)
      table += (row[column].is_null() ? "" : row[column].dump()) + ",";
    table.back() = '\n';
  }
  return table;
}

std::string figures_to_save(const TrainingRecord& record) {
  const History& history = record.history;
  return text_of({{"setting", json_of(record.setting)},
                  {"seconds", record.seconds},
                  {"train_seconds", record.train_seconds},
                  {"epoch_seconds", record.epoch_seconds},
                  {"epochs", rows_of(history)},
                  {"last_is_whole", history.rows.empty() || history.rows.back().whole},
                  {"stride", history.stride},
                  {"best", history.best ? json_of(*history.best) : Json()}});
}

void restore_figures(TrainingRecord& record, const std::string& saved) {
  try {
    const Json figures = Json::parse(saved);
    const Json& setting = figures.at("setting");
    record.setting = {setting.at("device"), setting.at("kernels"), setting.at("precision"),
                      setting.at("emulated"), setting.at("threads")};
    record.seconds = figures.at("seconds");
    record.train_seconds = figures.at("train_seconds");
    record.epoch_seconds = figures.at("epoch_seconds");
    History history{.stride = std::max<int64_t>(1, figures.at("stride"))};
    for (const Json& row : figures.at("epochs")) history.rows.push_back(epoch_from(row));
    if (!history.rows.empty()) history.rows.back().whole = figures.at("last_is_whole");
    if (!figures.at("best").is_null()) history.best = epoch_from(figures.at("best"));
    record.history = std::move(history);
  } catch (const Json::exception&) {
    throw InputError("its history is damaged");
  }
}

}  // namespace plumb::cli
