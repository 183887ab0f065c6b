#include "train/job.h"

#include <cstdio>
#include <cstdlib>
#include <fmt/core.h>
#include <thread>

#include "cli/exit_status.h"

namespace plumb::cli {

void run_job(const JobOptions& options, const SharedOptions& shared,
             const std::function<void(const Team&, const SharedOptions&)>& command) {
  const Team team = Team::join(options.team);
  if (!team.is_launched()) return command(team, shared);

  SharedOptions own = shared;
  if (!own.has_threads) own.threads = team.threads();
  if (own.device ? *own.device == "cuda" : has_gpu()) own.device = fmt::format("cuda:{}", team.gpu_index());
  const int status = exit_status_of("plumb", [&] {
    try {
      team.run([&] {
        if (!team.leads() && std::freopen("/dev/null", "w", stdout) == nullptr)
          throw Error("cannot open /dev/null");
        command(team, own);
      });
    } catch (const Error&) {
      // Long enough for the rank that reports it to end this one.
      if (!team.reports_failure()) std::this_thread::sleep_for(std::chrono::seconds(15));
      throw;
    }
  });
  if (status != 0) team.abort(status);
}

std::string describe_job(const Team& team, const JobOptions& options, const SharedOptions& shared) {
  if (!team.is_launched()) return {};
  std::string text =
      fmt::format("{} rank{}, with {} shares{}\n", team.size(), team.size() == 1 ? "" : "s",
                  options.parallel.balance == Balance::equal ? "equal" : "adaptive",
                  options.parallel.batch_norm == NormStatistics::local ? " and local batch norm" : "");
  // With one or two ranks, that is what mpirun does unless it is told otherwise.
  const bool is_bound = std::getenv("OMPI_MCA_orte_bound_at_launch") != nullptr;
  const unsigned used = shared.threads * team.local_size();
  const unsigned processors = std::thread::hardware_concurrency();
  if (is_bound && !shared.has_threads && shared.device.value_or("cpu") == "cpu" && 2 * used <= processors) {
    text +=
        fmt::format("mpirun has bound the ranks here to {} of {} processors; its --bind-to none frees them\n",
                    used, processors);
  }
  return text;
}

}  // namespace plumb::cli
