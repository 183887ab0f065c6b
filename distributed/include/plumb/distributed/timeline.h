#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plumb {

/// One rank's part in a step. The three times, in seconds, add up to the step's.
struct RankStep {
  double rows = 0;
  double compute = 0;
  /// For slower ranks.
  double wait = 0;
  /// The sums' own time, as far as computing did not hide it.
  double communication = 0;
};

/// The steps of a run, in windows that grow so that there are never more than a few hundred.
class Timeline {
 public:
  struct Window {
    /// Counted from 1.
    int64_t last_step;
    int64_t steps;
    /// By rank: the means over those steps.
    std::vector<RankStep> ranks;
  };

  void add(int64_t step, std::span<const RankStep> ranks);
  const std::vector<Window>& windows() const { return windows_; }

 private:
  std::vector<Window> windows_;
  int64_t steps_each_ = 1;
};

}  // namespace plumb
