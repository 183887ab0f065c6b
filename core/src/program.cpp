#include "program.h"

#include <algorithm>
#include <map>
#include <set>

#include "first_nan.h"
#include "passes/views.h"
#include "plumb/core/ops/collective.h"
#include "plumb/core/ops/movement.h"

namespace plumb {
namespace {

constexpr size_t most_shortcuts = 32;

std::vector<int> movable_values(const Graph& graph) {
  std::set<int> made;
  for (const Node& node : graph.nodes) {
    // Ranks must capture and replay together, whatever addresses each has.
    if (node.op.is<ops::StartSum>()) return {};
    for (const Value& output : node.outputs) made.insert(output.id);
  }

  std::vector<int> movable;
  movable.reserve(graph.inputs.size() + graph.outputs.size());
  for (const Value& input : graph.inputs) movable.push_back(input.id);
  // A value that is returned twice can be in only one of the results.
  for (const Value& output : graph.outputs)
    movable.push_back(output.present() && made.erase(output.id) > 0 ? output.id : -1);
  return movable;
}

}  // namespace

Step::Program::Program(Device& device, Plan plan)
    : device_(device),
      plan_(std::move(plan)),
      inputs_(plan_.graph.inputs.size()),
      results_(plan_.graph.outputs.size()),
      spare_results_(results_.size()),
      movable_(device.memory() == host_memory() ? std::vector<int>() : movable_values(plan_.graph)),
      places_(movable_.size()) {
  const Graph& graph = plan_.graph;
  std::set<int> refreshed;
  // By id, what each copy was made from, as shifted labels are from an input.
  std::map<int, Value> sources;
  const auto source_of = [&](const Value& value) {
    const auto source = sources.find(value.id);
    return source != sources.end() && fills_buffer(value, dense_strides_like(value.shape, value))
               ? source->second
               : value;
  };
  for (const Node& node : graph.nodes) {
    if (node.op.is<ops::Copy>()) sources[node.outputs[0].id] = source_of(node.inputs[0]);
    for (IndexCheck& check : IndexCheck::of(node)) {
      check.value = source_of(check.value);
      const auto input = std::ranges::find(graph.inputs, check.value.id, &Value::id);
      if (input != graph.inputs.end())
        index_inputs_.push_back({static_cast<size_t>(input - graph.inputs.begin()), check});
    }
    if (!node.refreshes) continue;
    for (const Value& input : node.inputs) refreshed.insert(input.id);
  }
  for (const State& state : graph.states) {
    if (refreshed.contains(state.value.id)) tracked_.push_back({state.tensor.storage().get()});
    if (state.tensor.storage().use_count() == 1) constant_bytes_ += state.value.bytes();
  }
}

size_t Step::Program::own_bytes() const {
  // A node is held in the plan, in its kernel and in the recording.
  size_t bytes = constant_bytes_ + plan_.graph.nodes.size() * 4096;
  for (const Tensors* results : {&results_, &spare_results_}) {
    for (const Tensor& result : *results) bytes += result.type().bytes();
  }
  return bytes;
}

bool Step::Program::takes(std::span<const Tensor> inputs) const {
  const auto has_type = [](const Tensor& tensor, const TensorType& type) { return tensor.type() == type; };
  return std::ranges::equal(inputs, plan_.graph.inputs, has_type) &&
         std::ranges::all_of(plan_.graph.states,
                             [&](const State& state) { return has_type(state.tensor, state.value); });
}

void Step::Program::prepare(const Storage& arena, bool arena_is_intact, std::span<const Tensor> inputs) {
  // Before anything runs, so that bad input changes nothing. A GPU's kernels could not report it.
  for (const auto& [input, check] : index_inputs_) {
    const Storage& storage = *inputs[input].storage();
    if (storage.on_host()) check(check.value.within(storage.data()));
  }
  const bool is_fresh =
      arena_is_intact && std::ranges::all_of(tracked_, [](const Tracked& state) {
        return !state.block.expired() && state.touches && state.touches == state.storage->touches();
      });
  const auto in_place = [&](const State& state) {
    const Storage& storage = *state.tensor.storage();
    return &storage.memory() == device_.memory().get() && storage.data() == addresses_[state.value.id];
  };
  const bool is_bound =
      replay_ && arena.data() == arena_ && std::ranges::all_of(plan_.graph.states, in_place);
  if (!is_bound) bind(arena);
  if (refresh_ && !(is_bound && is_fresh)) refresh_();
  for (Tracked& state : tracked_) {
    state.block = state.storage->block();
    state.touches = state.storage->touches();
  }
  // The inputs may be the list of results itself, which is about to change.
  std::ranges::transform(inputs, inputs_.begin(), [](const Tensor& input) { return input.storage().get(); });
}

const Tensors& Step::Program::run() {
  choose_results();
  const Shortcut* taken = shortcut();
  copy_inputs(taken);
  (taken != nullptr ? taken->replay : replay_)();
  for (size_t index = 0; index < results_.size(); ++index) {
    const Value& output = plan_.graph.outputs[index];
    if (!output.present() || (taken != nullptr && taken->places[inputs_.size() + index] != nullptr)) continue;
    device_.memory()->copy(results_[index].storage()->data(),
                           (taken != nullptr ? taken->addresses : addresses_)[output.id], output.bytes());
  }
  const std::vector<Watch>& watches = plan_.graph.watches;
  if (watches.empty()) return results_;
  const auto watched = results_.end() - std::ssize(watches);
  for (int64_t index = 0; index < std::ssize(watches); ++index) watches[index].observer(watched[index]);
  returned_.assign(results_.begin(), watched);
  return returned_;
}

std::vector<KernelTime> Step::Program::profile() {
  copy_inputs(nullptr);
  const std::vector<Launch> all = launches(addresses_);
  const std::vector<double> seconds = device_.time_each(all);
  std::vector<KernelTime> times;
  times.reserve(all.size());
  for (const Launch& launch : all)
    times.push_back({launch.node.text(), launch.kernel.name, launch.node.flops(), seconds[times.size()],
                     launch.node.origin});
  return times;
}

std::optional<NanSource> Step::Program::find_nan() {
  copy_inputs(nullptr);
  return first_nan(device_, plan_.graph, launches(addresses_));
}

void Step::Program::bind(const Storage& arena) {
  replay_ = nullptr;
  shortcuts_.clear();
  recent_places_ = {};
  arena_ = static_cast<std::byte*>(arena.data());
  addresses_.clear();
  for (const size_t offset : plan_.arena.value_offsets) addresses_.push_back(arena_ + offset);
  for (const State& state : plan_.graph.states) {
    state.tensor.storage()->move_to(device_.memory());
    addresses_[state.value.id] = state.tensor.storage()->data();
  }
  if (!tracked_.empty()) refresh_ = device_.record(launches(addresses_, /*refreshing=*/true));
  replay_ = device_.record(launches(addresses_));
}

std::vector<Launch> Step::Program::launches(const std::vector<void*>& addresses, bool refreshing) const {
  const auto address_of = [&](const Value& value) {
    return value.present() ? value.within(addresses[value.id]) : nullptr;
  };
  std::vector<Launch> launches;
  for (size_t index = 0; index < plan_.kernels.size(); ++index) {
    const Node& node = plan_.graph.nodes[index];
    if (node.refreshes != refreshing) continue;
    Operands operands{{}, {}, arena_ + plan_.arena.workspace_offsets[index]};
    if (plan_.arena.holds(plan_.kernels[index].thread_parts)) {
      operands.thread_parts = arena_ + plan_.arena.thread_parts_offset;
      operands.thread_stride = plan_.arena.thread_parts.bytes;
    }
    for (const Value& input : node.inputs) operands.inputs.push_back(address_of(input));
    for (const Value& output : node.outputs) operands.outputs.push_back(address_of(output));
    launches.push_back({node, plan_.kernels[index], std::move(operands)});
  }
  return launches;
}

void Step::Program::choose_results() {
  for (size_t index = 0; index < results_.size(); ++index) {
    const TensorType& output = plan_.graph.outputs[index];
    if (!output.present()) continue;
    // to_dlpack() holds the block alone.
    const auto is_reusable = [&](const Tensor& result) {
      const std::shared_ptr<Storage>& storage = result.storage();
      return storage.use_count() == 1 && storage->block().use_count() == 1 && result.type() == output &&
             &storage->memory() == device_.memory().get();
    };
    // `loss = step(...)` still holds the last result while it runs, so two take turns.
    Tensor& result = results_[index];
    if (!is_reusable(result)) std::swap(result, spare_results_[index]);
    if (!is_reusable(result)) result = Tensor::empty(output, device_.memory());
  }
}

void Step::Program::find_places() {
  const auto is_written = [&](const Storage* storage) {
    const auto holds = [&](const Tensor& tensor) { return tensor.storage().get() == storage; };
    return std::ranges::any_of(results_, holds) ||
           std::ranges::any_of(plan_.graph.states, holds, &State::tensor);
  };
  for (size_t index = 0; index < movable_.size(); ++index) {
    places_[index] = nullptr;
    if (movable_[index] < 0) continue;
    const bool is_input = index < inputs_.size();
    const Storage* storage = is_input ? inputs_[index] : results_[index - inputs_.size()].storage().get();
    if (&storage->memory() != device_.memory().get() || (is_input && is_written(storage))) continue;
    if (reinterpret_cast<uintptr_t>(storage->data()) % Memory::alignment == 0)
      places_[index] = storage->data();
  }
}

const Step::Program::Shortcut* Step::Program::shortcut() {
  find_places();
  size_t hash = 0;
  for (void* place : places_) hash = hash * 1'000'003 + reinterpret_cast<uintptr_t>(place);
  if (hash == 0) return nullptr;
  if (const auto known = std::ranges::find(shortcuts_, places_, &Shortcut::places); known != shortcuts_.end())
    return &*known;
  if (shortcuts_.size() == most_shortcuts || std::ranges::count(recent_places_, hash) == 0) {
    recent_places_[misses_++ % recent_places_.size()] = hash;
    return nullptr;
  }
  std::vector<void*> addresses = addresses_;
  for (size_t index = 0; index < movable_.size(); ++index) {
    if (places_[index] != nullptr) addresses[movable_[index]] = places_[index];
  }
  Device::Replay replay = device_.record_again(launches(addresses));
  return &shortcuts_.emplace_back(Shortcut{places_, std::move(addresses), std::move(replay)});
}

void Step::Program::copy_inputs(const Shortcut* taken) const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index] != nullptr && (taken == nullptr || taken->places[index] == nullptr))
      inputs_[index]->copy_to(addresses_[plan_.graph.inputs[index].id], *device_.memory());
  }
}

}  // namespace plumb
