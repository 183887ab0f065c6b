#include "cuda/chooser.h"

#include <algorithm>
#include <fmt/core.h>
#include <limits>

#include "cuda/kernels.h"
#include "cuda/signature.h"
#include "plumb/core/ops/attention.h"
#include "plumb/core/ops/batching.h"
#include "plumb/core/ops/plain_recurrent.h"
#include "plumb/core/ops/recurrent.h"
#include "verify/draw_inputs.h"
#include "verify/node_check.h"
#include "verify/repeated_channels.h"
#include "verify/repeated_rows.h"

namespace plumb::cuda {
namespace {

/// The node to try kernels on: itself, but for a whole data set, which there may be no room to copy, and for
/// attention, whose reference takes a time that is quadratic in the tokens.
Node stand_in_for(Node node) {
  if (node.op.is<ops::Attention, ops::AttentionGrad>()) return smaller_attention(std::move(node));
  if (ops::PlainRecurrence::of(node.op) != nullptr) return with_few_steps(std::move(node));
  if (node.op.is<ops::BatchRows, ops::BatchImages>()) {
    Shape& table = node.inputs[1].shape;
    table = table.with(0, std::min<int64_t>(table[0], 256));
  }
  return node;
}

}  // namespace

Chooser::Chooser(const std::string& identity, const std::filesystem::path& folder, Clock clock)
    : cache_(identity, folder), clock_(std::move(clock)) {}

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
    if (stand_in.input_types() == node.input_types()) return candidates;
    std::vector<Kernel> kernels = device.candidates(stand_in);
    std::erase_if(kernels, [&](const Kernel& kernel) { return named(kernel.name) == candidates.end(); });
    return kernels;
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
  return kernel->name == cache_.find(signature).kernel || !passing(device, node, {*kernel}).empty();
}

std::vector<Chooser::Passed> Chooser::passing(Device& device, const Node& node,
                                              const std::vector<Kernel>& candidates) {
  // A failure of earlier work must not be put down to a candidate.
  device.synchronize();
  const std::string signature = signature_of(node);
  verify::NodeRun run = verify::run_on_repeated_channels(verify::draw_inputs(node));
  std::optional<verify::NodeRun> forward;
  std::optional<Kernel> usual_maker;
  if (node.op.is<ops::RecurrentGrad>()) {
    forward = verify::run_on_repeated_rows(verify::forward_of(run));
    usual_maker = choose(device, forward->node, device.candidates(forward->node));
  }
  const verify::NodeCheck check(run, verify::layer_tolerance);
  verify::Bench bench(*device.memory());
  bench.load(run);

  const auto judge = [&](const Kernel& kernel, double& seconds) {
    const auto judge_and_time = [&](const verify::NodeCheck& by, const Node& of, const Kernel& own) {
      verify::Verdict verdict = by.judge(device, bench, own);
      if (!verdict.fault && clock_ && candidates.size() > 1) seconds += seconds_of(device, bench, of, own);
      return verdict;
    };
    if (forward) {
      bench.load(*forward);
      verify::Verdict made =
          judge_and_time(verify::NodeCheck(*forward, verify::layer_tolerance), forward->node,
                         kernel.maker ? kernel.maker(forward->node) : *usual_maker);
      if (made.fault) return made;
      run.inputs[ops::Recurrence::reserve] = made.private_output;
      bench.load(run);
    }
    return judge_and_time(check, node, kernel);
  };

  std::vector<Passed> passed;
  std::exception_ptr lack_of_memory;
  for (const Kernel& kernel : candidates) {
    if (cache_.find(signature).faults.contains(kernel.name)) continue;
    try {
      double seconds = 0;
      const verify::Verdict verdict = judge(kernel, seconds);
      if (!verdict.fault) {
        passed.push_back({kernel.name, seconds});
        if (!clock_) break;
      } else if (verdict.threw && still_works(device)) {
        errors_[signature][kernel.name] = *verdict.fault;
      } else {
        // At once, since a bad address ends all work on a GPU, and the next run must not repeat it.
        cache_.update(signature, [&](Choice& choice) { choice.faults[kernel.name] = *verdict.fault; });
        // The other candidates would be blamed for it too.
        if (verdict.threw)
          throw Error(verify::failure_text(kernel.name, node, *verdict.fault) +
                      "; the next run will pass it over");
      }
    } catch (const Error&) {
      if (!still_works(device)) throw;
      lack_of_memory = std::current_exception();
    }
  }
  if (passed.empty() && lack_of_memory) std::rethrow_exception(lack_of_memory);
  return passed;
}

std::string Chooser::try_out(Device& device, const Node& node, const std::vector<Kernel>& candidates) {
  const std::string signature = signature_of(node);
  const std::vector<Passed> passed = passing(device, node, candidates);
  if (passed.empty()) return {};
  cache_.update(signature, [&](Choice& choice) {
    // Another process may have chosen meanwhile. Following it keeps the bits of all runs the same.
    if (std::ranges::count(passed, choice.kernel, &Passed::name) == 0)
      choice.kernel = std::ranges::min(passed, {}, &Passed::seconds).name;
  });
  return cache_.find(signature).kernel;
}

double Chooser::seconds_of(Device& device, verify::Bench& bench, const Node& node,
                           const Kernel& kernel) const {
  constexpr double shortest_replay = 1e-3;
  constexpr double most_copies = 16;
  constexpr int most_replays = 5;
  constexpr double enough_seconds = 20e-3;

  const Launch launch{node, kernel, bench.operands(kernel.workspace_bytes)};
  const auto time = [&](const Device::Replay& replay) {
    const double start = clock_();
    replay();
    device.synchronize();
    return clock_() - start;
  };
  // It is timed as it will run, in a graph. A short one is repeated, to drown the cost of starting that.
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
