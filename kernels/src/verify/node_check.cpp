#include "verify/node_check.h"

#include <bit>
#include <cstring>
#include <fmt/core.h>
#include <map>
#include <utility>

#include "plumb/core/ops/recurrent.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

/// Copies the input to the output's place, and has the kernel read it there.
Device::Replay replay_in_place(Device& device, Launch launch, const InPlace& pair) {
  void* const place = launch.operands.outputs[pair.output];
  const void* input = std::exchange(launch.operands.inputs[pair.input], place);
  return [=, &device, bytes = launch.node.outputs[pair.output].bytes(), replay = device.record({launch})] {
    device.memory()->copy(place, input, bytes);
    replay();
  };
}

}  // namespace

/// Stands for some bytes that are not kept. A change in any one word changes it.
class NodeCheck::Digest {
 public:
  void add(std::span<const std::byte> bytes) {
    const auto mix = [this](const std::byte* first, size_t count) {
      decltype(lanes_) words{};
      std::memcpy(words.data(), first, count);
      for (size_t lane = 0; lane < words.size(); ++lane)
        lanes_[lane] = std::rotl((lanes_[lane] ^ words[lane]) * 0x9e3779b97f4a7c15, 29);
    };
    for (; bytes.size() >= sizeof(lanes_); bytes = bytes.subspan(sizeof(lanes_)))
      mix(bytes.data(), sizeof(lanes_));
    mix(bytes.data(), bytes.size());
  }

  bool operator==(const Digest&) const = default;

 private:
  /// Several, so that one multiplication need not wait for the last.
  std::array<uint64_t, 4> lanes_{};
};

NodeCheck::NodeCheck(const NodeRun& run, double tolerance) : run_(run) {
  const double terms = norm_of_terms(run);
  for (size_t index = 0; index < run.outputs.size(); ++index) {
    if (run.node.outputs[index].unread || static_cast<int>(index) == run.node.op.private_output()) continue;
    results_.push_back({true, index, {run, run.outputs[index], terms, tolerance}});
  }
  for (size_t index = 0; index < run.written.size(); ++index) {
    if (run.written[index].defined())
      results_.push_back({false, index, {run, run.written[index], terms, tolerance}});
  }
}

std::optional<std::string> NodeCheck::stray_write(Bench& bench) const {
  if (!bench.guards_intact()) return "it wrote outside its operands and workspace";
  const Operands& operands = bench.operands();
  const auto has_changed = [&](const void* address, const Tensor& before) {
    return before.defined() && !bench.holds(address, before);
  };
  for (size_t index = 0; index < run_.inputs.size(); ++index) {
    const Value& input = run_.node.inputs[index];
    if (!run_.node.writes(static_cast<int>(index)) &&
        has_changed(static_cast<std::byte*>(operands.inputs[index]) - input.offset() * size_of(input.dtype),
                    run_.inputs[index]))
      return fmt::format("it changed input {}", index);
  }
  return std::nullopt;
}

void NodeCheck::read(Bench& bench, const Result& result, const Bench::Visit& visit) const {
  const Operands& operands = bench.operands();
  bench.read((result.is_output ? operands.outputs : operands.inputs)[result.index],
             (result.is_output ? run_.node.outputs : run_.node.inputs)[result.index].bytes(), visit);
}

std::optional<std::string> NodeCheck::fault_in(Bench& bench, const Kernel& kernel, Digest& of_results) const {
  if (std::optional<std::string> stray = stray_write(bench)) return stray;
  for (const Result& result : results_) {
    const auto read_and_digest = [&](const Bench::Visit& visit) {
      read(bench, result, [&](size_t offset, std::span<const std::byte> piece) {
        of_results.add(piece);
        visit(offset, piece);
      });
    };
    if (const std::optional<std::string> fault =
            result.expectation.fault_in(read_and_digest, kernel.tanh_error))
      return fmt::format("in {} {}, {}", result.is_output ? "output" : "state", result.index, *fault);
  }
  return std::nullopt;
}

std::optional<std::string> NodeCheck::fault_in(Bench& bench, const Kernel& kernel) const {
  Digest unused;
  return fault_in(bench, kernel, unused);
}

Verdict NodeCheck::judge(Device& device, Bench& bench, const Kernel& kernel) const {
  const Operands& operands = bench.operands(kernel.workspace_bytes);
  Verdict verdict;
  try {
    const Device::Replay replay = device.record({{run_.node, kernel, operands}});
    bench.run(device, replay);
    Digest first;
    verdict.fault = fault_in(bench, kernel, first);
    if (const int index = run_.node.op.private_output(); index >= 0)
      verdict.private_output = bench.read(operands.outputs[index], run_.node.outputs[index]);
    const auto gives_other_bits = [&](const Device::Replay& again) {
      bench.run(device, again);
      Digest second;
      for (const Result& result : results_)
        read(bench, result, [&](size_t /*offset*/, std::span<const std::byte> piece) { second.add(piece); });
      return second != first;
    };
    // On a GPU the second run is that of a graph.
    if (!verdict.fault && gives_other_bits(replay)) verdict.fault = "a second run gave other bits";
    for (const InPlace& pair : kernel.in_place) {
      if (!verdict.fault && pair.suits(run_.node) &&
          gives_other_bits(replay_in_place(device, {run_.node, kernel, operands}, pair)))
        verdict.fault = fmt::format("it gave other bits when it wrote over input {}", pair.input);
    }
  } catch (const Error& error) {
    verdict = {.fault = error.what(), .threw = true};
  }
  if (verdict.fault) bench.spoil();
  return verdict;
}

Node forward_of(const Node& gradient) {
  using enum ops::Recurrence::Input;
  const ops::Recurrent op{ops::Recurrence(*gradient.op.as<ops::RecurrentGrad>())};
  Node forward{op, {gradient.inputs.begin(), gradient.inputs.begin() + reserve}, {}, {}, gradient.tf32};
  const Types types = op.infer(forward.input_types());
  // As in the step itself, so that its choice is known already.
  forward.outputs = {{types[0], -1, !gradient.inputs[d_sequence].present()},
                     {types[1], -1, !gradient.inputs[d_last].present()},
                     gradient.inputs[reserve]};
  if (gradient.inputs[initial_c].present())
    forward.outputs.push_back({types[ops::Recurrent::last_c], -1, !gradient.inputs[d_last_c].present()});
  return forward;
}

NodeInputs forward_of(const NodeInputs& gradient) {
  return {forward_of(gradient.node),
          {gradient.inputs.begin(), gradient.inputs.begin() + ops::Recurrence::reserve}};
}

Tensor reserve_from(Device& device, const Kernel& forward, const NodeInputs& gradient) {
  const NodeInputs given = forward_of(gradient);
  Bench bench(*device.memory());
  bench.load(given);
  bench.run(device, device.record({{given.node, forward, bench.operands(forward.workspace_bytes)}}));
  constexpr int reserve = ops::Recurrent::private_output;
  return bench.read(bench.operands().outputs[reserve], given.node.outputs[reserve]);
}

void check_kernels(Device& device, Bench& bench, const std::vector<NodeRun>& runs, Findings& findings) {
  const auto judge = [&](const NodeRun& run, const NodeCheck& check, const Kernel& kernel) {
    Verdict verdict = check.judge(device, bench, kernel);
    ++findings.kernels;
    if (verdict.fault) findings.failures.push_back(failure_text(kernel.name, run.node, *verdict.fault));
    return verdict.private_output;
  };
  /// A private value. Only the device's own kernels know how to make it.
  struct Made {
    const NodeRun* maker;
    /// By each kernel of that node that has left one.
    Tensors values{};
  };
  std::map<int, Made> private_values;

  for (const NodeRun& given : runs) {
    NodeRun run = given;
    const auto is_private = [&](const Value& input) { return private_values.contains(input.id); };
    const size_t place = std::ranges::find_if(run.node.inputs, is_private) - run.node.inputs.begin();
    const Made* made = place < run.inputs.size() ? &private_values.at(run.node.inputs[place].id) : nullptr;
    const std::vector<Kernel> kernels = device.candidates(run.node);
    if (kernels.empty()) findings.failures.push_back("no kernel for " + run.node.text());
    const NodeCheck check(run);
    bench.load(run);
    for (size_t index = 0; index < kernels.size(); ++index) {
      const Kernel& kernel = kernels[index];
      if (made != nullptr) {
        if (kernel.maker) bench.load(*made->maker);
        // Otherwise any kernel may have made it, so they take turns, from the last.
        run.inputs[place] =
            kernel.maker ? judge(*made->maker, NodeCheck(*made->maker), kernel.maker(made->maker->node))
                         : made->values.rbegin()[index % made->values.size()];
        if (!run.inputs[place].defined()) continue;
        bench.load(run);
      }
      if (const Tensor kept = judge(run, check, kernel); kept.defined()) {
        const int id = run.node.outputs[run.node.op.private_output()].id;
        private_values.try_emplace(id, Made{&given}).first->second.values.push_back(kept);
      }
    }
  }
}

std::string failure_text(std::string_view kernel, const Node& node, std::string_view fault) {
  return fmt::format("kernel '{}' of {}: {}", kernel, node.text(), fault);
}

}  // namespace plumb::verify
