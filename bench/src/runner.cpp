#include "plumb/bench/runner.h"

#include <fmt/core.h>
#include <istream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <ostream>

#include "plumb/bench/profile.h"
#include "plumb/bench/timing.h"
#include "plumb/kernels/devices.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_file.h"
#include "session.h"
#include "whole_runs.h"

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

int64_t count(const Json& request, const char* name) {
  const auto value = field<Json>(request, name);
  if (!value.is_number_integer() || value.get<int64_t>() < 1) {
    throw InputError(fmt::format("'{}' is {}; it must be a whole number of at least 1", name, value.dump()));
  }
  return value.get<int64_t>();
}

/// JSON has null for a mean that is not finite.
double mean_of(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_vector();
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

Json initialize(const Json& request) {
  const Layer model =
      build_model(load_workload(field<std::string>(request, "workload")), field<uint64_t>(request, "seed"));
  write_tensor_file(field<std::string>(request, "out"), {.tensors = model.state_dict()});
  return Json::object();
}

class Runner {
 public:
  explicit Runner(RunnerOptions options) : options_(std::move(options)) {}

  Json answer(const Json& request) {
    const auto op = field<std::string>(request, "op");
    if (op == "hello") return hello();
    if (op == "load") return load(request);
    if (op == "step") return step(request);
    if (op == "update") return update(request);
    if (op == "predict") return predict(request);
    if (op == "time") return time(request);
    if (op == "profile") return profile(request);
    if (op == "infer") return infer(request);
    if (op == "initialize") return initialize(request);
    if (op == "hold") return hold(request);
    if (op == "begin") return begin(request);
    if (op == "train") return {{"loss", runs().train(field<std::string>(request, "order"))}};
    if (op == "evaluate") return score();
    constexpr std::string_view ops =
        "hello, load, step, update, predict, time, profile, infer, initialize, hold, begin, train or "
        "evaluate";
    throw InputError(fmt::format("unknown op '{}'; use {}", op, ops));
  }

 private:
  Json hello() const {
    const bool on_cpu = options_.device->memory() == host_memory();
    const CpuSupport cpu = cpu_support();
    Json cautions = Json::array();
    if (on_cpu && options_.uses_blas && cpu.blas_caution) cautions.push_back(*cpu.blas_caution);
    return {{"protocol", protocol_version},
            {"threads", options_.threads},
            {"device", on_cpu ? "cpu" : "cuda"},
            {"device_description", options_.device->description()},
            {"emulated", options_.device->emulates(options_.precision)},
            {"cautions", cautions},
            {"versions", {{"plumb", options_.version}}},
            {"build",
             {{"plumb", options_.version},
              {"commit", options_.commit},
              {"instruction set", cpu.instruction_set},
              {"BLAS", cpu.blas}}}};
  }

  Json load(const Json& request) {
    session_.reset();
    runs_.reset();
    session_.emplace(options_.team, options_.device, options_.precision,
                     load_workload(field<std::string>(request, "workload")),
                     field<std::string>(request, "weights"),
                     field<std::vector<std::string>>(request, "batches"));
    return {{"description", options_.device->description_in(options_.precision)},
            {"flops", session_->step_flops()}};
  }

  Json step(const Json& request) {
    const auto out = field<std::string>(request, "out");
    write_tensor_file(out, {.tensors = session().exact_steps(count(request, "steps"))});
    return Json::object();
  }

  Json update(const Json& request) {
    const auto out = field<std::string>(request, "out");
    for (const std::string& path : field<std::vector<std::string>>(request, "gradients"))
      session().update(path);
    write_tensor_file(out, {.tensors = session().weights()});
    return Json::object();
  }

  Json predict(const Json& request) {
    const auto out = field<std::string>(request, "out");
    const Batch batch = session().first_rows(count(request, "rows"));
    write_tensor_file(out, {.tensors = {{"output", session().predict(batch).clone()}}});
    return Json::object();
  }

  Json time(const Json& request) {
    Session& run = session();
    const int64_t earlier_skips = run.skipped_steps();
    const Tensor* loss = nullptr;
    const double seconds =
        time_window(*options_.device, [&] { loss = &run.train(); }, count(request, "steps"));
    Json reply{{"seconds", seconds},
               {"value", loss->item()},
               {"skipped_steps", run.skipped_steps() - earlier_skips}};
    if (const std::optional<size_t> peak = peak_gpu_bytes(*options_.device))
      reply["peak_device_bytes"] = *peak;
    return reply;
  }

  Json profile(const Json& request) {
    if (options_.team.is_launched()) return {{"unavailable", "several ranks give no profile by layer"}};
    Json layers = Json::array();
    for (const LayerTime& time : by_layer(session().profile(count(request, "steps")))) {
      // The importer's name for where the loss is, which no other stack has.
      const bool is_loss = session().workload().graph && time.layer == "loss";
      layers.push_back({{"layer", is_loss ? "(no layer)" : time.layer},
                        {"phase", time.phase},
                        {"ms", 1e3 * time.seconds},
                        {"kernels", time.launches},
                        {"flops", time.flops}});
    }
    return {{"layers", layers}, {"trained", session().trained_counts()}};
  }

  Json infer(const Json& request) {
    Session& run = session();
    const Batch batch = run.first_rows(count(request, "rows"));
    const bool wait_each = field<bool>(request, "wait_each");
    const Tensor* output = nullptr;
    const auto enqueue_pass = [&] {
      output = &run.predict(batch);
      if (wait_each) options_.device->synchronize();
    };
    const double seconds = time_window(*options_.device, enqueue_pass, count(request, "steps"));
    return {{"seconds", seconds}, {"value", mean_of(*output)}};
  }

  Json hold(const Json& request) {
    runs_.emplace(options_.device, options_.precision, session().workload(),
                  field<std::string>(request, "train"), field<std::string>(request, "test"),
                  count(request, "rows"));
    return Json::object();
  }

  Json begin(const Json& request) {
    runs().begin(field<std::string>(request, "weights"), field<uint64_t>(request, "seed"));
    return Json::object();
  }

  Json score() {
    const Evaluation found = runs().score();
    return {{"loss", found.loss}, {"accuracy", found.accuracy ? Json(*found.accuracy) : Json()}};
  }

  WholeRuns& runs() {
    if (!runs_) throw InputError("no data set is held; send 'hold' first");
    return *runs_;
  }

  Session& session() {
    if (!session_) throw InputError("no model is loaded; send 'load' first");
    return *session_;
  }

  RunnerOptions options_;
  std::optional<Session> session_;
  std::optional<WholeRuns> runs_;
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
