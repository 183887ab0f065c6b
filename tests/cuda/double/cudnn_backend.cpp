#include <algorithm>
#include <deque>

#include "cuda/double/cudnn_convolution.h"
#include "cuda/double/cudnn_graph.h"

// From an operation graph to its heuristics, an execution plan and its run. Each engine behaves as badly as
// its notes allow, so one that should have been passed over gives itself away.

namespace plumb::test::gpu {
namespace {

struct Engine {
  cudnnBackendHeurMode_t mode;
  std::vector<cudnnBackendNumericalNote_t> notes{};
  int64_t workspace_bytes = 0;
  /// The heuristics may offer what then cannot be planned.
  bool can_be_planned = true;

  bool has(cudnnBackendNumericalNote_t note) const { return std::ranges::count(notes, note) > 0; }
};

/// By global index.
const std::array engines{
    Engine{CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
    Engine{CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
    Engine{.mode = CUDNN_HEUR_MODE_A, .can_be_planned = false},
    Engine{CUDNN_HEUR_MODE_A, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 5000},
    Engine{CUDNN_HEUR_MODE_FALLBACK},
};

/// Those that are not virtual. Refuses a graph that is not sound.
std::vector<Image> images_in(const Descriptor& graph) {
  return GeneralGraph::takes(graph) ? GeneralGraph(graph).images() : Convolution(graph).images();
}

Descriptor configuration_of(const Descriptor& graph, int64_t index) {
  Descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
  engine.provide(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph});
  engine.provide(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, std::vector{index});
  engine.provide(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, engines[index].notes);
  engine.provide<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, {});
  Descriptor knob{CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, true};
  knob.provide(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
               std::vector{CUDNN_KNOB_TYPE_TILE_SIZE});
  knob.provide(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, std::vector{index});
  Descriptor configuration{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true};
  configuration.provide(CUDNN_ATTR_ENGINECFG_ENGINE, {engine});
  configuration.provide(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, {knob});
  return configuration;
}

void finalize_heuristics(Descriptor& heuristics) {
  const Descriptor& graph = heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  const std::vector<Image> images = images_in(graph);
  const bool has_one_type =
      GeneralGraph::takes(graph) || (images[0].type == images[1].type && images[0].type == images[2].type);
  const bool is_aligned =
      std::ranges::all_of(images, [](const Image& image) { return image.alignment >= 16; });
  const bool is_fallback =
      heuristics.value<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
  std::vector<Descriptor> results;
  for (int64_t index = 0; index < std::ssize(engines); ++index) {
    if (has_one_type && (is_aligned || is_fallback) &&
        is_fallback == (engines[index].mode == CUDNN_HEUR_MODE_FALLBACK))
      results.push_back(configuration_of(graph, index));
  }
  heuristics.provide(CUDNN_ATTR_ENGINEHEUR_RESULTS, std::move(results));
}

const Descriptor& engine_in(const Descriptor& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINECFG_ENGINE);
}

const Engine& traits_of(const Descriptor& plan) {
  return engines[engine_in(plan).value(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)];
}

void finalize_plan(Descriptor& plan) {
  forbid_in_capture("making an execution plan", CUDNN_STATUS_INTERNAL_ERROR);
  require(plan.value<void*>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) != nullptr, bad_param,
          "the plan has no handle");
  require(traits_of(plan).can_be_planned, CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "the engine declines");
  plan.provide(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
               std::vector{traits_of(plan).workspace_bytes});
}

void finalize(cudnnBackendDescriptor_t handle) {
  Descriptor& descriptor = descriptor_of(handle);
  require(!descriptor.finalized, bad_param, "the descriptor is already finalized");
  if (descriptor.kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) images_in(descriptor);
  if (descriptor.kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) finalize_heuristics(descriptor);
  if (descriptor.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) finalize_plan(descriptor);
  if (descriptor.kind == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR) {
    require(descriptor.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).count ==
                descriptor.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).count,
            bad_param, "the ids and the pointers differ in number");
  }
  descriptor.finalized = true;
}

void* pointer_to(const Image& image, const Descriptor& pack) {
  const std::vector<int64_t> ids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto id = std::ranges::find(ids, image.id);
  require(id != ids.end(), bad_param, "a tensor has no pointer");
  void* data = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[id - ids.begin()];
  if (!image.is_by_value) require_on_device(data, image.bytes(), image.alignment, bad_param, "a tensor");
  return data;
}

void execute(cudnnHandle_t cudnn, cudnnBackendDescriptor_t plan_handle,
             cudnnBackendDescriptor_t pack_handle) {
  require(cudnn != nullptr, bad_param, "there is no handle");
  const Descriptor& plan = finalized(plan_handle, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  const Descriptor& pack = finalized(pack_handle, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  const Engine& engine = traits_of(plan);
  const Descriptor& graph = engine_in(plan).part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  std::vector<void*> data;
  // Copied now, as a kernel's arguments are.
  const auto by_value = std::make_shared<std::deque<float>>();
  for (const Image& image : images_in(graph)) {
    void* const pointer = pointer_to(image, pack);
    data.push_back(image.is_by_value ? &by_value->emplace_back(*static_cast<float*>(pointer)) : pointer);
  }
  void* workspace =
      engine.workspace_bytes > 0 ? pack.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE) : nullptr;
  require_on_device(workspace, engine.workspace_bytes, 16, bad_param, "the workspace");

  if (GeneralGraph::takes(graph)) {
    return submit(cudnn->stream, CUDNN_STATUS_EXECUTION_FAILED,
                  [data, by_value, workspace, &engine, general = GeneralGraph(graph)] {
                    scribble(workspace, engine.workspace_bytes);
                    general.run(data);
                  });
  }
  const Convolution convolution(graph);
  double (*round_input)(double) = [](double value) { return value; };
  if (engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) round_input = rounded_to_tf32;
  if (engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS))
    round_input = [](double value) { return rounded_to(DType::bfloat16, value); };
  submit(cudnn->stream, CUDNN_STATUS_EXECUTION_FAILED, [=, &engine] {
    static int unrepeatable_runs = 0;
    const double error =
        engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) ? ++unrepeatable_runs % 7 * 2e-7 : 0;
    scribble(workspace, engine.workspace_bytes);
    // No note says which ReLUs lose a NaN.
    convolution.run(data, round_input, 1 + error,
                    /*keeps_nan=*/!engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  });
}

void create(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t* handle) {
  *handle = new Descriptor{kind};
}

void destroy_descriptor(cudnnBackendDescriptor_t handle) { delete &descriptor_of(handle); }

void set(cudnnBackendDescriptor_t handle, Descriptor::Name name, cudnnBackendAttributeType_t type,
         int64_t count, const void* values) {
  descriptor_of(handle).set(name, type, count, values);
}

void get(cudnnBackendDescriptor_t handle, Descriptor::Name name, cudnnBackendAttributeType_t type,
         int64_t room, int64_t* count, void* values) {
  descriptor_of(handle).get(name, type, room, count, values);
}

}  // namespace

void add_cudnn_backend(cuda::Libraries& table) {
  implement<create>(table.cudnnBackendCreateDescriptor);
  implement<destroy_descriptor>(table.cudnnBackendDestroyDescriptor);
  implement<set>(table.cudnnBackendSetAttribute);
  implement<get>(table.cudnnBackendGetAttribute);
  implement<finalize>(table.cudnnBackendFinalize);
  implement<execute>(table.cudnnBackendExecute);
}

}  // namespace plumb::test::gpu
