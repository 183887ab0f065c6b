#pragma once

#include "results.h"
#include "stopwatch.h"

namespace plumb::race {

/// Checks and times the kernels of some sources, the first of which is Plumb's.
class RaceRunner {
 public:
  /// Measures the ceilings. Its arguments must outlive it.
  RaceRunner(const Options& options, const std::vector<KernelSource>& sources);

  const Ceilings& ceilings() const { return ceilings_; }
  /// An error, such as a lack of memory, spoils only this race.
  Race run(const Problem& problem) const;

 private:
  Race check_and_time(const Problem& problem, bool cold) const;
  std::optional<std::string> reason_to_leave_out(const Problem& problem) const;
  void measure_gemm_ceiling();

  const Options& options_;
  const std::vector<KernelSource>& sources_;
  Device& device_;
  MemorySweep sweep_;
  Ceilings ceilings_;
};

}  // namespace plumb::race
