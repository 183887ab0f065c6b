#include "plumb/bench/runner.h"

#include <fmt/core.h>
#include <istream>
#include <nlohmann/json.hpp>
#include <optional>
#include <ostream>

#include "plumb/bench/exact_steps.h"
#include "plumb/bench/timing.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_file.h"

namespace plumb {
namespace {

using Json = nlohmann::json;

constexpr int protocol_version = 1;

template <class T>
T field(const Json& request, const char* name) {
  try {
    return request.at(name).get<T>();
  } catch (const Json::exception& error) {
    throw InputError(
        fmt::format("the request's '{}' is missing or of the wrong type: {}", name, error.what()));
  }
}

int64_t steps_of(const Json& request) {
  const auto steps = field<Json>(request, "steps");
  if (!steps.is_number_integer() || steps.get<int64_t>() < 1) {
    throw InputError(fmt::format("'steps' is {}; it must be a whole number of at least 1", steps.dump()));
  }
  return steps.get<int64_t>();
}

class Runner {
 public:
  explicit Runner(RunnerOptions options) : options_(std::move(options)) {}

  Json answer(const Json& request) {
    const auto op = field<std::string>(request, "op");
    if (op == "hello") return hello();
    if (op == "load") return load(request);
    if (op == "step") return step(request);
    if (op == "time") return time(request);
    throw InputError(fmt::format("unknown op '{}'; use hello, load, step or time", op));
  }

 private:
  struct Loaded {
    TrainingStep step;
    std::vector<Batch> batches;
    size_t next_batch = 0;
  };

  Json hello() const {
    return {{"protocol", protocol_version},
            {"threads", options_.threads},
            {"device", options_.device->memory() == host_memory() ? "cpu" : "cuda"},
            {"device_description", options_.device->description()},
            {"emulated", options_.device->emulates(options_.precision)},
            {"versions", {{"plumb", options_.version}}}};
  }

  Json load(const Json& request) {
    loaded_.reset();
    const Workload workload = load_workload(field<std::string>(request, "workload"));
    const Layer model = build_model(workload, /*seed=*/0);
    load_weights(model, field<std::string>(request, "weights"));
    const SampleFormat format = summarize(workload).format;
    std::vector<Batch> batches;
    for (const std::string& path : field<std::vector<std::string>>(request, "batches")) {
      batches.push_back(read_batch_file(path, format, Mode::train));
      for (const Tensor& tensor : step_inputs(batches.back())) {
        if (tensor.defined()) tensor.storage()->move_to(options_.device->memory());
      }
    }
    if (batches.empty()) throw InputError("'batches' is empty; name at least one batch file");
    // The protocol has every schedule state its own length, so the run's does not matter.
    loaded_.emplace(
        Loaded{training_step(options_.device, workload, model, /*run_steps=*/1, options_.precision),
               std::move(batches)});
    return {{"description", options_.device->description_in(options_.precision)}};
  }

  Json step(const Json& request) {
    Loaded& run = loaded();
    const auto out = field<std::string>(request, "out");
    write_tensor_file(out, {.tensors = take_exact_steps(run.step, run.batches[0], steps_of(request))});
    return Json::object();
  }

  Json time(const Json& request) {
    Loaded& run = loaded();
    const Tensors* results = nullptr;
    const auto enqueue_step = [&] {
      results = &run.step(run.batches[run.next_batch++ % run.batches.size()]);
    };
    const auto skipped_steps = [&] { return run.step.optimizer().loss_scale().skipped_steps; };
    const int64_t earlier_skips = skipped_steps();
    const double seconds = time_window(*options_.device, enqueue_step, steps_of(request));
    // A loss that is not finite is written as null.
    return {{"seconds", seconds},
            {"loss", (*results)[TrainingStep::loss].item()},
            {"skipped_steps", skipped_steps() - earlier_skips}};
  }

  Loaded& loaded() {
    if (!loaded_) throw InputError("no model is loaded; send 'load' first");
    return *loaded_;
  }

  RunnerOptions options_;
  std::optional<Loaded> loaded_;
};

}  // namespace

void serve_requests(std::istream& requests, std::ostream& replies, const RunnerOptions& options) {
  Runner runner(options);
  for (std::string line; std::getline(requests, line);) {
    Json reply;
    try {
      reply = runner.answer(Json::parse(line));
    } catch (const std::bad_alloc&) {
      reply = {{"error", "out of memory"}};
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    replies << reply.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
  }
}

}  // namespace plumb
