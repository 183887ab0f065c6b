#include "train/job.h"

#include <cstdio>
#include <fmt/core.h>
#include <sched.h>
#include <thread>

#include "cli/exit_status.h"

namespace plumb::cli {
namespace {

/// Those that it could use if it had no affinity mask: the kernel grants a thread what its cpuset allows.
int unbound_threads() {
  int threads = 0;
  std::thread([&] {
    cpu_set_t all{};
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) CPU_SET(processor, &all);
    sched_setaffinity(0, sizeof(all), &all);
    threads = available_threads();
  }).join();
  return threads;
}

}  // namespace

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

std::string describe_job(const Team& team, const JobOptions& options, const SharedOptions& shared,
                         bool saves) {
  if (!team.is_launched()) return {};
  std::string text =
      fmt::format("{} rank{}, with {} shares{}\n", team.size(), team.size() == 1 ? "" : "s",
                  options.parallel.balance == Balance::equal ? "equal" : "adaptive",
                  options.parallel.batch_norm == NormStatistics::local ? " and local batch norm" : "");
  // With one or two ranks, that is what mpirun does unless it is told otherwise.
  const int processors = unbound_threads();
  const bool is_bound = available_threads() < processors;
  const int used = shared.threads * team.local_size();
  if (is_bound && !shared.has_threads && shared.device.value_or("cpu") == "cpu" && 2 * used <= processors) {
    text +=
        fmt::format("the ranks here are bound to {} of {} processors; mpirun's --bind-to none frees them\n",
                    used, processors);
  }
  if (saves)
    text += "to stop and save, send the launcher SIGUSR1: after Ctrl-C or SIGTERM it may not wait for that\n";
  return text;
}

}  // namespace plumb::cli
