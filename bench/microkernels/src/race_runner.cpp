#include "race_runner.h"

#include <algorithm>
#include <fmt/core.h>
#include <unistd.h>

#include "plumb/kernels/verify.h"
#include "shape_nodes.h"

namespace plumb::race {
namespace {

Problem square_gemm(int64_t side, Precision precision) {
  const ShapeRow row = read_shape_option(fmt::format("m={0},n={0},k={0}", side));
  for (const Node& node : nodes_of(row, precision)) {
    if (const std::optional<Problem> problem = problem_of(node, row.source)) return *problem;
  }
  throw Error("a product was traced without a node for it");
}

}  // namespace

RaceRunner::RaceRunner(const Options& options, const std::vector<KernelSource>& sources)
    : options_(options), sources_(sources), device_(*sources.at(0).device), sweep_(device_) {
  for (int repetition = 0; repetition < options.repetitions; ++repetition)
    ceilings_.bytes =
        std::max(ceilings_.bytes, sweep_.bytes() / time_warm(device_, sweep_.launch(), options.seconds));
  measure_gemm_ceiling();
}

void RaceRunner::measure_gemm_ceiling() {
  // The matrices grow until one product fills a repetition, so they suit two cores or a GPU.
  double least_seconds = 0;
  for (int64_t side = 384; side <= 12288 && least_seconds < options_.seconds; side *= 2) {
    const Race race = check_and_time(square_gemm(side, options_.precision), /*cold=*/false);
    least_seconds = std::numeric_limits<double>::infinity();
    for (const Entry& entry : race.entries) {
      if (entry.fault) continue;
      const double seconds = std::ranges::min(entry.seconds);
      least_seconds = std::min(least_seconds, seconds);
      if (race.problem.node.flops() / seconds <= ceilings_.flops) continue;
      ceilings_.flops = race.problem.node.flops() / seconds;
      ceilings_.gemm = fmt::format("{}, on square matrices of side {}", entry.source, side);
    }
  }
  if (ceilings_.flops == 0) throw Error("no GEMM kernel passes its check; see `plumb verify`");
}

std::optional<std::string> RaceRunner::reason_to_leave_out(const Problem& problem) const {
  const double seconds = std::max(problem.node.flops() / ceilings_.flops, problem.bytes() / ceilings_.bytes);
  if (options_.max_seconds && seconds > *options_.max_seconds)
    return fmt::format("it would take {:.3g} s at the ceilings", seconds);
  // The drawn operands, their guarded copies, and one more for results and other layouts. Linux would promise
  // that much, and then kill the process.
  const double needed = 3 * problem.bytes();
  if (needed > static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE)))
    return fmt::format("checking it would need {:.3g} GB of memory", needed / 1e9);
  return std::nullopt;
}

Race RaceRunner::run(const Problem& problem) const {
  if (const std::optional<std::string> reason = reason_to_leave_out(problem)) return {problem, reason};
  try {
    return check_and_time(problem, options_.cold);
  } catch (const std::exception& error) {
    return {.problem = problem, .left_out = error.what(), .failed = true};
  }
}

Race RaceRunner::check_and_time(const Problem& problem, bool cold) const {
  struct Runner {
    size_t entry;
    Device* device;
    Launch launch;
    std::shared_ptr<void> buffers;
  };
  const KernelCheck check(problem.node, *device_.memory());
  Race race{.problem = problem, .sampled = check.is_sampled()};
  std::vector<Runner> runners;
  for (const KernelSource& source : sources_) {
    for (auto& [kernel, timed_part] : source.contenders(problem.node)) {
      const CheckedKernel checked = check.judge(*source.device, kernel);
      race.entries.push_back({source.name, kernel.name, checked.fault});
      if (checked.fault) continue;
      if (timed_part) kernel.enqueue = timed_part;
      runners.push_back({race.entries.size() - 1,
                         source.device.get(),
                         {problem.node, kernel, checked.operands},
                         checked.buffers});
    }
  }
  // A wrong kernel may have spoiled the inputs that the others share.
  if (runners.size() < race.entries.size()) check.restore_operands();

  for (int repetition = 0; repetition < options_.repetitions; ++repetition) {
    for (const auto& [entry, device, launch, buffers] : runners) {
      race.entries[entry].seconds.push_back(cold ? time_cold(*device, launch, sweep_)
                                                 : time_warm(*device, launch, options_.seconds));
    }
    // So that a drift in the machine's speed favours nobody.
    std::ranges::reverse(runners);
  }
  return race;
}

}  // namespace plumb::race
