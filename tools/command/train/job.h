#pragma once

#include "cli/shared_options.h"
#include "plumb/distributed/data_parallel.h"

// How a command runs as several ranks.

namespace plumb::cli {

struct JobOptions {
  TeamOptions team{};
  ParallelOptions parallel{};
};

/// Calls `command` on every rank, with the threads and the GPU that fall to it unless they were named. Only
/// rank 0 keeps its standard output. If a launched job fails, one rank prints why, and all are ended.
void run_job(const JobOptions& options, const SharedOptions& shared,
             const std::function<void(const Team&, const SharedOptions&)>& command);

/// For the head of a run: the ranks, and any advice on how they were launched. Empty without a launcher.
std::string describe_job(const Team& team, const JobOptions& options, const SharedOptions& shared,
                         bool saves);

}  // namespace plumb::cli
