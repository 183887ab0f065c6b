#include "cuda/engines.h"

#include <fmt/core.h>
#include <map>

namespace plumb::cuda {
namespace {

std::string name_of(int64_t engine, const Descriptor& configuration) {
  std::map<int, int64_t> knobs;
  for (const Descriptor& knob : configuration.get_parts(
           CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    knobs[knob.get<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE)] =
        knob.get<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  // As cuDNN's own logs and errata spell it.
  std::string name = fmt::format("cudnn-eng{}", engine);
  for (const auto& [knob, value] : knobs) name += fmt::format("_k{}={}", knob, value);
  return name;
}

class Planner {
 public:
  Planner(const std::vector<Descriptor>& operations, const PlannedGpu& gpu, const EngineLimits& limits)
      : handle_(std::get_if<cudnnHandle_t>(&gpu)),
        properties_(std::get_if<Descriptor>(&gpu)),
        limits_(limits) {
    graph_.set_parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
    if (handle_ != nullptr) graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, *handle_);
    graph_.finalize();
  }

  std::vector<EnginePlan> plans(bool compiled_at_run_time) const {
    const auto most_of_one_engine = std::max<int64_t>(1, limits_.plans - 1);
    std::vector<EnginePlan> found;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& configuration : suggestions(mode)) {
        const Descriptor engine =
            configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
        if (compiles(engine) != compiled_at_run_time) continue;
        const auto number = engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
        if (number == limits_.erratum) continue;
        // The last place is kept for a second engine, in case the first proves faulty or slow.
        if (std::ranges::count(found, number, &EnginePlan::engine) >= most_of_one_engine) continue;
        EnginePlan plan{number, name_of(number, configuration),
                        engine.get_all<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                    CUDNN_NUMERICAL_NOTE_TYPE_COUNT),
                        Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)};
        if (!allowed(plan) || std::ranges::count(found, plan.name, &EnginePlan::name) > 0) continue;
        if (finalize(plan, configuration)) found.push_back(std::move(plan));
        if (found.size() == limits_.plans) return found;
      }
    }
    return found;
  }

 private:
  static bool compiles(const Descriptor& engine) {
    return std::ranges::count(engine.get_all<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                         CUDNN_BEHAVIOR_NOTE_TYPE_COUNT),
                              CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  }

  std::vector<Descriptor> suggestions(cudnnBackendHeurMode_t mode) const {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    if (properties_ != nullptr) heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *properties_);
    const cudnnStatus_t status = heuristic.try_finalize();
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return {};
    check(status);
    return heuristic.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                               heuristic.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  }

  bool allowed(const EnginePlan& plan) const {
    return !plan.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) &&
           !plan.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
           !plan.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
           (limits_.tensor_cores || !plan.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  }

  /// The heuristics also suggest engines that turn out not to take the operation, so a failure is no error.
  bool finalize(EnginePlan& plan, const Descriptor& configuration) const {
    Descriptor& descriptor = plan.descriptor;
    descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    if (handle_ != nullptr) descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, *handle_);
    if (properties_ != nullptr) descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *properties_);
    if (descriptor.try_finalize() != CUDNN_STATUS_SUCCESS) return false;
    plan.workspace_bytes = descriptor.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    return plan.workspace_bytes <= limits_.workspace_bytes;
  }

  const cudnnHandle_t* handle_;
  const Descriptor* properties_;
  EngineLimits limits_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

}  // namespace

std::vector<EnginePlan> plan_engines(const std::vector<Descriptor>& operations, const PlannedGpu& gpu,
                                     const EngineLimits& limits) {
  const Planner planner(operations, gpu, limits);
  // An engine that is compiled at run time costs most of a second, in every process.
  std::vector<EnginePlan> plans = planner.plans(/*compiled_at_run_time=*/false);
  return plans.empty() && limits.may_compile ? planner.plans(/*compiled_at_run_time=*/true) : plans;
}

}  // namespace plumb::cuda
