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

/// Which attention is fastest depends on its size, so the stand-in is only for the check.
bool is_timed_whole(const Node& node) { return node.op.is<ops::Attention, ops::AttentionGrad>(); }

/// On a bench that has the node loaded. It is the GPU's own clock, since the host's would also count the
/// turns that other processes get.
double seconds_of(Device& device, verify::Bench& bench, const Node& node, const Kernel& kernel) {
  constexpr size_t samples = 4;
  constexpr double long_enough = 10e-3;
  const Launch launch{node, kernel, bench.operands(kernel.workspace_bytes)};
  const size_t notices = device.notices().size();
  const Device::Replay replay = device.record({launch});
  // The first replay is eager, and the second makes the graph.
  replay();
  replay();
  device.synchronize();
  // It could not be captured, and would cost the whole step its graph.
  if (device.notices().size() > notices) return std::numeric_limits<double>::infinity();
  const double first = device.time_each({launch})[0];
  return first > long_enough ? first : std::ranges::min(device.time_each(std::vector(samples, launch)));
}

}  // namespace

Chooser::Chooser(const std::string& identity, const std::filesystem::path& folder, bool times)
    : cache_(identity, folder), times_(times) {}

void Chooser::prefer(const KernelChoices& preferred) {
  for (const auto& [signature, kernel] : preferred) {
    choices_[signature] = kernel;
    unchecked_.insert(signature);
  }
}

Kernel Chooser::choose(Device& device, const Node& node, std::vector<Kernel> candidates) {
  const Node stand_in = stand_in_for(node);
  const std::string signature = signature_of(is_timed_whole(node) ? node : stand_in);
  const auto named = [&](const std::string& name) {
    return std::ranges::find(candidates, name, &Kernel::name);
  };
  const auto to_try = [&] {
    if (stand_in.input_types() == node.input_types()) return candidates;
    std::vector<Kernel> kernels = device.candidates(stand_in);
    std::erase_if(kernels, [&](const Kernel& kernel) { return named(kernel.name) == candidates.end(); });
    return kernels;
  };
  if (unchecked_.erase(signature) > 0 && !can_keep(device, signature, stand_in, to_try())) {
    failures_.push_back(
        fmt::format("the saved kernel '{}' cannot be used for {}, so the last bits may differ",
                    choices_.at(signature), node.text()));
    choices_.erase(signature);
  }
  auto chosen = named(choices_.contains(signature) ? choices_.at(signature) : cache_.find(signature).kernel);
  if (chosen == candidates.end()) {
    std::vector<Passed> passed = passing(device, signature, stand_in, to_try());
    if (is_timed_whole(node) && times_ && stand_in.input_types() != node.input_types())
      time_again(device, node, candidates, passed);
    chosen = named(keep_fastest(signature, passed));
  }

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

bool Chooser::can_keep(Device& device, const std::string& signature, const Node& node,
                       const std::vector<Kernel>& candidates) {
  const auto kernel = std::ranges::find(candidates, choices_.at(signature), &Kernel::name);
  if (kernel == candidates.end()) return false;
  return kernel->name == cache_.find(signature).kernel ||
         !passing(device, signature, node, {*kernel}).empty();
}

std::vector<Chooser::Passed> Chooser::passing(Device& device, const std::string& signature, const Node& node,
                                              const std::vector<Kernel>& candidates) {
  // A failure of earlier work must not be put down to a candidate.
  device.synchronize();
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
      if (!verdict.fault && times_ && candidates.size() > 1) seconds += seconds_of(device, bench, of, own);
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
        if (!times_) break;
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

void Chooser::time_again(Device& device, const Node& node, const std::vector<Kernel>& candidates,
                         std::vector<Passed>& passed) {
  if (passed.size() < 2) return;
  constexpr double hopeless = 4;
  const double least = std::ranges::min(passed, {}, &Passed::seconds).seconds;
  std::erase_if(passed, [&](const Passed& kernel) { return kernel.seconds > hopeless * least; });
  if (passed.size() < 2) return;
  verify::Bench bench(*device.memory());
  bench.load(verify::draw_inputs(node));
  bench.fill();
  for (Passed& kernel : passed) {
    try {
      kernel.seconds =
          seconds_of(device, bench, node, *std::ranges::find(candidates, kernel.name, &Kernel::name));
    } catch (const Error&) {
      // Such as for want of room for its workspace.
      if (!still_works(device)) throw;
      kernel.seconds = std::numeric_limits<double>::infinity();
    }
  }
}

std::string Chooser::keep_fastest(const std::string& signature, const std::vector<Passed>& passed) {
  if (passed.empty()) return {};
  cache_.update(signature, [&](Choice& choice) {
    // Another process may have chosen meanwhile. Following it keeps the bits of all runs the same.
    if (std::ranges::count(passed, choice.kernel, &Passed::name) == 0)
      choice.kernel = std::ranges::min(passed, {}, &Passed::seconds).name;
  });
  return cache_.find(signature).kernel;
}

}  // namespace plumb::cuda
