#include "records.h"

#include <nlohmann/json.hpp>

namespace plumb::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;

std::string document(const Json& body, const SharedOptions& shared, const Device& device) {
  Json whole = {{"format_version", format_version},
                {"plumb_version", PLUMB_VERSION},
                {"device", device.description()},
                {"kernels", shared.kernels},
                {"precision", name_of(shared.precision)},
                {"emulated", device.emulates(shared.precision)},
                {"threads", shared.threads}};
  whole.update(body);
  // A path need not be UTF-8.
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json scores(const EpochRecord& epoch) {
  Json figures = {{"steps", epoch.progress.step},
                  {"skipped_steps", epoch.progress.skipped_steps},
                  {"train_loss", epoch.progress.loss},
                  {"test_loss", nullptr},
                  {"test_accuracy", nullptr}};
  if (epoch.test) figures["test_loss"] = epoch.test->loss;
  if (epoch.test && epoch.test->accuracy) figures["test_accuracy"] = *epoch.test->accuracy;
  return figures;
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
  for (const KernelTime& kernel : record.kernels) {
    result["profile"].push_back({{"node", kernel.node},
                                 {"kernel", kernel.kernel},
                                 {"ms", 1e3 * kernel.seconds},
                                 {"flops", kernel.flops}});
  }
  return result;
}

}  // namespace

std::string to_json(const TrainingRecord& record, const SharedOptions& shared, const Device& device) {
  const EpochRecord& last = record.epochs.back();
  Json body = {{"workload", record.workload},
               {"data", record.data},
               {"batch_size", record.batch_size},
               {"seed", record.seed},
               {"seconds", record.seconds},
               {"train_seconds", record.train_seconds},
               {"samples_per_second", static_cast<double>(last.progress.samples) / record.train_seconds}};
  body.update(scores(last));
  for (const EpochRecord& epoch : record.epochs) {
    Json figures = {{"epoch", epoch.progress.epoch}, {"train_seconds", epoch.train_seconds}};
    figures.update(scores(epoch));
    body["epochs"].push_back(figures);
  }
  return document(body, shared, device);
}

std::string to_json(const std::vector<BenchRecord>& records, const SharedOptions& shared,
                    const Device& device) {
  Json body;
  for (const BenchRecord& record : records) body["results"].push_back(bench_result(record));
  return document(body, shared, device);
}

}  // namespace plumb::cli
