#include "verify/case_check.h"

#include <fmt/core.h>

#include "verify/node_check.h"

namespace plumb {
namespace verify {

CaseCheck::CaseCheck(const Case& row, Precision precision)
    : trial_(row, DType::float32), plain_(trial_.graph_of(trial_.forward_and_backward(), precision)) {}

Findings CaseCheck::on(Device& device) {
  Findings findings;
  check(device, plain_, findings);
  if (const Graph fused = fuse(plain_, device); fused.text() != plain_.text()) check(device, fused, findings);
  return findings;
}

void CaseCheck::check(Device& device, const Graph& graph, Findings& findings) {
  const auto [entry, is_new] = references_.try_emplace(graph.text());
  if (is_new) entry->second = run_references(graph, trial_.arguments());
  check_kernels(device, entry->second, findings);
}

}  // namespace verify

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
  for (size_t index = 0; index < cases.size(); ++index) {
    Findings findings;
    try {
      findings = verify::CaseCheck(cases[index], options.precision).on(device);
    } catch (const Error& error) {
      findings.failures.emplace_back(error.what());
    }
    report({std::move(findings), cases[index].name, index + 1, cases.size()});
  }
}

}  // namespace plumb
