#include "plumb/core/compile.h"

#include <algorithm>

#include "check.h"
#include "trace.h"

namespace plumb {

/// A plan bound to addresses.
class Step::Program {
 public:
  Program(Device& device, Plan plan)
      : device_(device),
        plan_(std::move(plan)),
        results_(plan_.graph.outputs.size()),
        spare_results_(results_.size()) {
    for (const Node& node : plan_.graph.nodes) {
      const std::optional<IndexInput> indices = node.op.indices(node.input_types());
      for (size_t input = 0; indices && input < plan_.graph.inputs.size(); ++input) {
        if (plan_.graph.inputs[input].id == node.inputs[indices->input].id)
          index_inputs_.push_back({input, node.op.name(), *indices});
      }
    }
  }

  const Plan& plan() const { return plan_; }

  bool takes(std::span<const Tensor> inputs) const {
    const auto has_type = [](const Tensor& tensor, const TensorType& type) { return tensor.type() == type; };
    return std::ranges::equal(inputs, plan_.graph.inputs, has_type) &&
           std::ranges::all_of(plan_.graph.states,
                               [&](const State& state) { return has_type(state.tensor, state.value); });
  }

  /// Binds again if the arena has grown or another device has taken the state away.
  void prepare(const Storage& arena, std::span<const Tensor> inputs) {
    // Before anything runs, so that bad input changes nothing. A GPU's kernels could not report it.
    for (const auto& [input, op, indices] : index_inputs_) {
      const Tensor& tensor = inputs[input];
      if (tensor.storage()->on_host()) indices.check(op, tensor.shape(), tensor.data<int64_t>().data());
    }
    const auto in_place = [&](const State& state) {
      const Storage& storage = *state.tensor.storage();
      return &storage.memory() == device_.memory().get() && storage.data() == addresses_[state.value.id];
    };
    if (!replay_ || arena.data() != arena_ || !std::ranges::all_of(plan_.graph.states, in_place)) bind(arena);
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!inputs[index].defined()) continue;
      inputs[index].storage()->copy_to(address_of(plan_.graph.inputs[index]), *device_.memory());
    }
  }

  const Tensors& run() {
    replay_();
    for (size_t index = 0; index < results_.size(); ++index) {
      const Value& output = plan_.graph.outputs[index];
      if (!output.present()) continue;
      // `loss = step(...)` still holds the last result while it runs, so two take turns.
      Tensor& result = results_[index];
      if (!is_reusable(result)) std::swap(result, spare_results_[index]);
      if (!is_reusable(result)) result = Tensor::empty(output, device_.memory());
      device_.memory()->copy(result.storage()->data(), address_of(output), output.bytes());
    }
    return results_;
  }

  std::vector<KernelTime> profile() {
    const std::vector<Launch> all = launches();
    const std::vector<double> seconds = device_.time_each(all);
    std::vector<KernelTime> times;
    times.reserve(all.size());
    for (const Launch& launch : all)
      times.push_back({launch.node.text(), launch.kernel.name, launch.node.flops(), seconds[times.size()]});
    return times;
  }

 private:
  struct IndexUse {
    size_t input;
    std::string_view op;
    IndexInput indices;
  };

  bool is_reusable(const Tensor& result) const {
    return result.storage().use_count() == 1 && &result.storage()->memory() == device_.memory().get();
  }

  void* address_of(const Value& value) const { return value.present() ? addresses_[value.id] : nullptr; }

  void bind(const Storage& arena) {
    replay_ = nullptr;
    arena_ = static_cast<std::byte*>(arena.data());
    addresses_.clear();
    for (const size_t offset : plan_.arena.value_offsets) addresses_.push_back(arena_ + offset);
    for (const State& state : plan_.graph.states) {
      state.tensor.storage()->move_to(device_.memory());
      addresses_[state.value.id] = state.tensor.storage()->data();
    }
    replay_ = device_.record(launches());
  }

  std::vector<Launch> launches() const {
    std::vector<Launch> launches;
    for (size_t index = 0; index < plan_.kernels.size(); ++index) {
      const std::optional<Kernel>& kernel = plan_.kernels[index];
      if (!kernel) continue;
      const Node& node = plan_.graph.nodes[index];
      Operands operands{{},
                        {},
                        address_of(node.epilogue.addend),
                        address_of(node.epilogue.gate),
                        arena_ + plan_.arena.workspace_offsets[index]};
      for (const Value& input : node.inputs) operands.inputs.push_back(address_of(input));
      for (const Value& output : node.outputs) operands.outputs.push_back(address_of(output));
      launches.push_back({node, *kernel, std::move(operands)});
    }
    return launches;
  }

  Device& device_;
  Plan plan_;
  std::byte* arena_ = nullptr;
  std::vector<void*> addresses_;
  Device::Replay replay_;
  Tensors results_;
  Tensors spare_results_;
  std::vector<IndexUse> index_inputs_;
};

Step::Step(std::shared_ptr<Device> device, StepFunction function, const CompileOptions& options)
    : device_(std::move(device)), function_(std::move(function)), options_(options) {
  require(device_ != nullptr, "a step needs a device");
}

Step::Step(Step&&) noexcept = default;
Step::~Step() = default;

Step& Step::operator=(Step&& other) noexcept {
  // Swapping leaves the old programs with their device, which must outlive them.
  std::swap(device_, other.device_);
  std::swap(function_, other.function_);
  std::swap(options_, other.options_);
  std::swap(programs_, other.programs_);
  std::swap(arena_, other.arena_);
  return *this;
}

Step::Program& Step::program_for(std::span<const Tensor> inputs) {
  require(Trace::current() == nullptr && std::ranges::none_of(inputs, &Tensor::is_traced),
          "a compiled step takes real tensors; inside another step, call its function instead");
  for (const std::unique_ptr<Program>& program : programs_) {
    if (program->takes(inputs)) return *program;
  }
  Types types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  return *programs_.emplace_back(
      std::make_unique<Program>(*device_, make_plan(trace(function_, types, precision()), *device_)));
}

Step::Program& Step::prepared_program(std::span<const Tensor> inputs) {
  Program& program = program_for(inputs);
  if (!arena_ || arena_->bytes() < program.plan().arena.bytes) {
    // Enough for every plan so far, so that planning ahead leaves no pause for later.
    size_t bytes = 0;
    for (const std::unique_ptr<Program>& each : programs_) bytes = std::max(bytes, each->plan().arena.bytes);
    device_->synchronize();
    arena_.reset();
    arena_ = std::make_unique<Storage>(device_->memory(), bytes);
  }
  program.prepare(*arena_, inputs);
  return program;
}

const Tensors& Step::run(std::span<const Tensor> inputs) { return prepared_program(inputs).run(); }

std::vector<KernelTime> Step::profile(std::span<const Tensor> inputs) {
  return prepared_program(inputs).profile();
}

const Plan& Step::plan(std::span<const Tensor> inputs) { return program_for(inputs).plan(); }

}  // namespace plumb
