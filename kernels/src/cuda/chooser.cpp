#include "cuda/chooser.h"

#include <algorithm>
#include <chrono>
#include <fmt/core.h>
#include <limits>

#include "cuda/signature.h"
#include "plumb/core/ops/gather.h"
#include "plumb/core/ops/recurrent.h"
#include "verify/draw_inputs.h"
#include "verify/node_check.h"
#include "verify/repeated_rows.h"

namespace plumb::cuda {
namespace {

/// The node to try kernels on: itself, but for a whole data set, which there may be no room to copy.
Node stand_in_for(Node node) {
  if (node.op.is<ops::GatherRows, ops::GatherImages>()) {
    Shape& table = node.inputs[1].shape;
    table = table.with(0, std::min<int64_t>(table[0], 256));
  }
  return node;
}

bool still_works(Device& device) {
  try {
    device.synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Chooser::Chooser(const std::string& identity, const std::filesystem::path& folder, Clock clock)
    : cache_(identity, folder), clock_(std::move(clock)) {}

double Chooser::wall_clock() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Chooser::prefer(const KernelChoices& preferred) {
  for (const auto& [signature, kernel] : preferred) {
    choices_[signature] = kernel;
    unchecked_.insert(signature);
  }
}

Kernel Chooser::choose(Device& device, const Node& node, std::vector<Kernel> candidates) {
  const Node stand_in = stand_in_for(node);
  const std::string signature = signature_of(stand_in);
  const auto named = [&](const std::string& name) {
    return std::ranges::find(candidates, name, &Kernel::name);
  };
  const auto to_try = [&] {
    return stand_in.input_types() == node.input_types() ? candidates : device.candidates(stand_in);
  };
  if (unchecked_.erase(signature) > 0 && !can_keep(device, stand_in, to_try())) {
    failures_.push_back(
        fmt::format("the saved kernel '{}' cannot be used for {}, so the last bits may differ",
                    choices_.at(signature), node.text()));
    choices_.erase(signature);
  }
  auto chosen = named(choices_.contains(signature) ? choices_.at(signature) : cache_.find(signature).kernel);
  if (chosen == candidates.end()) chosen = named(try_out(device, stand_in, to_try()));

  Choice known = cache_.find(signature);
  known.faults.insert(errors_[signature].begin(), errors_[signature].end());
  if (chosen == candidates.end()) {
    std::string message = "no kernel passes its check for " + node.text();
    for (const auto& [kernel, fault] : known.faults) message += fmt::format("; '{}': {}", kernel, fault);
    if (!cache_.path().empty()) message += fmt::format("; to try again, delete {}", cache_.path().string());
    throw Error(message);
  }
  for (const auto& [kernel, fault] : known.faults) {
    if (reported_.emplace(signature, kernel).second)
      failures_.push_back("passed over " + verify::failure_text(kernel, node, fault));
  }
  choices_[signature] = chosen->name;
  return std::move(*chosen);
}

bool Chooser::can_keep(Device& device, const Node& node, const std::vector<Kernel>& candidates) {
  const std::string signature = signature_of(node);
  const auto kernel = std::ranges::find(candidates, choices_.at(signature), &Kernel::name);
  if (kernel == candidates.end()) return false;
  return kernel->name == cache_.find(signature).kernel ||
         !passing(device, reference_for(device, node), {*kernel}).empty();
}

std::vector<Kernel> Chooser::passing(Device& device, const verify::NodeRun& run,
                                     const std::vector<Kernel>& candidates) {
  const std::string signature = signature_of(run.node);
  const verify::NodeCheck check(run, verify::layer_tolerance);

  std::vector<Kernel> passed;
  std::exception_ptr lack_of_memory;
  for (const Kernel& kernel : candidates) {
    if (cache_.find(signature).faults.contains(kernel.name)) continue;
    try {
      const verify::Verdict verdict = check.judge(device, kernel);
      if (!verdict.fault) {
        passed.push_back(kernel);
        if (!clock_) break;
      } else if (verdict.threw && still_works(device)) {
        errors_[signature][kernel.name] = *verdict.fault;
      } else {
        // At once, since a bad address ends all work on a GPU, and the next run must not repeat it.
        cache_.update(signature, [&](Choice& choice) { choice.faults[kernel.name] = *verdict.fault; });
      }
    } catch (const Error&) {
      lack_of_memory = std::current_exception();
    }
  }
  if (passed.empty() && lack_of_memory) std::rethrow_exception(lack_of_memory);
  return passed;
}

std::string Chooser::try_out(Device& device, const Node& node, const std::vector<Kernel>& candidates) {
  const std::string signature = signature_of(node);
  const verify::NodeRun run = reference_for(device, node);
  const std::vector<Kernel> passed = passing(device, run, candidates);
  if (passed.empty()) return {};

  std::vector<double> seconds;
  seconds.reserve(passed.size());
  for (const Kernel& kernel : passed)
    seconds.push_back(passed.size() > 1 ? seconds_of(device, run, kernel) : 0);
  const Kernel& fastest = passed[std::ranges::min_element(seconds) - seconds.begin()];
  cache_.update(signature, [&](Choice& choice) {
    // Another process may have chosen meanwhile. Following it keeps the bits of all runs the same.
    if (std::ranges::find(passed, choice.kernel, &Kernel::name) == passed.end()) choice.kernel = fastest.name;
  });
  return cache_.find(signature).kernel;
}

verify::NodeRun Chooser::reference_for(Device& device, const Node& node) {
  // A failure of earlier work must not be put down to a candidate.
  device.synchronize();
  verify::NodeRun run = verify::run_on_repeated_rows(verify::draw_inputs(node));
  if (!node.op.is<ops::RecurrentGrad>()) return run;

  const Node forward = verify::forward_of(node);
  run.inputs[ops::Recurrence::reserve] =
      verify::reserve_from(device, choose(device, forward, device.candidates(forward)), run);
  return run;
}

double Chooser::seconds_of(Device& device, const verify::NodeInputs& given, const Kernel& kernel) const {
  constexpr double shortest_replay = 1e-3;
  constexpr double most_copies = 16;
  constexpr int most_replays = 5;
  constexpr double enough_seconds = 20e-3;

  const verify::Bench bench(*device.memory(), given, kernel.workspace_bytes);
  const Launch launch{given.node, kernel, bench.operands()};
  const auto time = [&](const Device::Replay& replay) {
    const double start = clock_();
    replay();
    device.synchronize();
    return clock_() - start;
  };
  // It is timed as it will run, in a graph. A short one is repeated, to drown the cost of starting that.
  bench.fill();
  device.synchronize();
  const auto copies =
      static_cast<size_t>(std::clamp(shortest_replay / time(device.record({launch})), 1.0, most_copies));
  const Device::Replay replay = device.record(std::vector(copies, launch));
  // The first replay is eager, and the second makes the graph.
  const size_t notices = device.notices().size();
  double least = std::min(time(replay), time(replay));
  // It could not be captured, and would cost the whole step its graph.
  if (device.notices().size() > notices) return std::numeric_limits<double>::infinity();
  const double start = clock_();
  for (int count = 0; count < most_replays && clock_() - start < enough_seconds; ++count)
    least = std::min(least, time(replay));
  return least / static_cast<double>(copies);
}

}  // namespace plumb::cuda
