#include "verify/case_check.h"

#include <fmt/core.h>

#include "verify/node_check.h"

namespace plumb {
namespace verify {

CaseCheck::CaseCheck(const Case& row, Precision precision)
    : trial_(row, DType::float32), plain_(trial_.graph_of(trial_.forward_and_backward(), precision)) {}

Findings CaseCheck::on(Device& device, Bench& bench) {
  Findings findings;
  check(device, bench, assign_layouts(plain_), findings);
  if (const Graph fused = device.rewrite(simplify(plain_)); fused.text() != plain_.text())
    check(device, bench, assign_layouts(fused), findings);
  return findings;
}

void CaseCheck::check(Device& device, Bench& bench, const Graph& graph, Findings& findings) {
  const auto [entry, is_new] = references_.try_emplace(graph.text());
  if (is_new) entry->second = run_references(graph, trial_.arguments());
  check_kernels(device, bench, entry->second, findings);
}

}  // namespace verify

bool still_works(Device& device) {
  try {
    device.synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void verify_kernels(Device& device, const VerifyOptions& options,
                    const std::function<void(const CaseReport&)>& report) {
  std::vector<verify::Case> cases = verify::cases_for(device);
  std::erase_if(cases, [&](const verify::Case& row) {
    return row.name.find(options.filter) == std::string::npos || (options.small && !row.is_small());
  });
  if (cases.empty()) {
    throw InputError(
        fmt::format("no {}case has '{}' in its name; try a part of one, such as conv, lstm or pool",
                    options.small ? "small " : "", options.filter));
  }
  if (options.sample > 0 && options.sample < cases.size()) {
    std::vector<verify::Case> sample;
    sample.reserve(options.sample);
    for (size_t index = 0; index < options.sample; ++index)
      sample.push_back(cases[(2 * index + 1) * cases.size() / (2 * options.sample)]);
    cases = std::move(sample);
  }

  verify::Bench bench(*device.memory());
  for (size_t index = options.done; index < cases.size(); ++index) {
    Findings findings;
    try {
      findings = verify::CaseCheck(cases[index], options.precision).on(device, bench);
    } catch (const Error& error) {
      findings.failures.emplace_back(error.what());
    }
    report({std::move(findings), cases[index].name, index + 1, cases.size()});
  }
}

}  // namespace plumb
