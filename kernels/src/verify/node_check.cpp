#include "verify/node_check.h"

#include <fmt/core.h>
#include <map>

#include "plumb/core/ops/recurrent.h"
#include "verify/values.h"

namespace plumb::verify {

NodeCheck::NodeCheck(const NodeRun& run, double tolerance) : run_(run) {
  for (size_t index = 0; index < run.outputs.size(); ++index) {
    if (run.node.outputs[index].unread || static_cast<int>(index) == run.node.op.private_output()) continue;
    results_.push_back({true, index, {run, run.outputs[index], tolerance}});
  }
  for (size_t index = 0; index < run.written.size(); ++index) {
    if (run.written[index].defined())
      results_.push_back({false, index, {run, run.written[index], tolerance}});
  }
}

Tensors NodeCheck::read_results(const Bench& bench) const {
  Tensors tensors;
  for (const auto& [is_output, index, expectation] : results_) {
    tensors.push_back(is_output ? bench.read(bench.operands().outputs[index], run_.node.outputs[index])
                                : bench.read(bench.operands().inputs[index], run_.node.inputs[index]));
  }
  return tensors;
}

std::optional<std::string> NodeCheck::fault_in(const Bench& bench, const Tensors& results) const {
  if (!bench.guards_intact()) return "it wrote outside its operands and workspace";
  const Operands& operands = bench.operands();
  const auto has_changed = [&](const void* address, const Tensor& before) {
    return before.defined() && !bench.holds(address, before);
  };
  for (size_t index = 0; index < run_.inputs.size(); ++index) {
    if (!run_.node.op.writes(static_cast<int>(index)) &&
        has_changed(operands.inputs[index], run_.inputs[index]))
      return fmt::format("it changed input {}", index);
  }
  if (has_changed(operands.addend, run_.addend) || has_changed(operands.gate, run_.gate))
    return "it changed an operand of its epilogue";
  for (size_t place = 0; place < results.size(); ++place) {
    const auto& [is_output, index, expectation] = results_[place];
    if (const std::optional<std::string> fault = expectation.fault_in(results[place]))
      return fmt::format("in {} {}, {}", is_output ? "output" : "state", index, *fault);
  }
  return std::nullopt;
}

Verdict NodeCheck::judge(Device& device, const Kernel& kernel) const {
  const Bench bench(*device.memory(), run_, kernel.workspace_bytes);
  try {
    const Device::Replay replay = device.record({{run_.node, kernel, bench.operands()}});
    bench.run(device, replay);
    const Tensors results = read_results(bench);
    Verdict verdict{fault_in(bench, results)};
    if (const int index = run_.node.op.private_output(); index >= 0)
      verdict.private_output = bench.read(bench.operands().outputs[index], run_.node.outputs[index]);
    if (verdict.fault) return verdict;

    // On a GPU the second run is that of a graph.
    bench.run(device, replay);
    if (!std::ranges::equal(results, read_results(bench), same_bits))
      verdict.fault = "a second run gave other bits";
    return verdict;
  } catch (const Error& error) {
    return {.fault = error.what(), .threw = true};
  }
}

Node forward_of(const Node& gradient) {
  using enum ops::Recurrence::Input;
  const ops::Recurrent op{*gradient.op.as<ops::RecurrentGrad>()};
  Node forward{op, {gradient.inputs.begin(), gradient.inputs.begin() + reserve}, {}, {}, gradient.tf32};
  const Types types = op.infer(forward.input_types());
  // As in the step itself, so that its choice is known already.
  forward.outputs = {{types[0], -1, !gradient.inputs[d_sequence].present()},
                     {types[1], -1, !gradient.inputs[d_last].present()},
                     gradient.inputs[reserve]};
  return forward;
}

Tensor reserve_from(Device& device, const Kernel& forward, const NodeInputs& gradient) {
  const auto reserve = gradient.inputs.begin() + ops::Recurrence::reserve;
  const NodeInputs given{forward_of(gradient.node), {gradient.inputs.begin(), reserve}};
  const Bench bench(*device.memory(), given, forward.workspace_bytes);
  bench.run(device, device.record({{given.node, forward, bench.operands()}}));
  return bench.read(bench.operands().outputs[ops::Recurrent::private_output], reserve->type());
}

void check_kernels(Device& device, const std::vector<NodeRun>& runs, Findings& findings) {
  // By value id. Only the device's own forward kernel knows how to make these.
  std::map<int, Tensor> private_values;
  for (NodeRun run : runs) {
    for (size_t index = 0; index < run.inputs.size(); ++index) {
      const auto own = private_values.find(run.node.inputs[index].id);
      if (own != private_values.end()) run.inputs[index] = own->second;
    }
    const std::vector<Kernel> kernels = device.candidates(run.node);
    if (kernels.empty()) findings.failures.push_back("no kernel for " + run.node.text());
    const NodeCheck check(run);
    for (const Kernel& kernel : kernels) {
      const Verdict verdict = check.judge(device, kernel);
      ++findings.kernels;
      if (verdict.fault) findings.failures.push_back(failure_text(kernel.name, run.node, *verdict.fault));
      if (verdict.private_output.defined())
        private_values.try_emplace(run.node.outputs[run.node.op.private_output()].id, verdict.private_output);
    }
  }
}

std::string failure_text(std::string_view kernel, const Node& node, std::string_view fault) {
  return fmt::format("kernel '{}' of {}: {}", kernel, node.text(), fault);
}

}  // namespace plumb::verify
