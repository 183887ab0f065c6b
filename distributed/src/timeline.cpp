#include "plumb/distributed/timeline.h"

#include <cmath>

namespace plumb {
namespace {

void merge(Timeline::Window& window, const Timeline::Window& later) {
  window.last_step = later.last_step;
  window.steps += later.steps;
  const double weight = static_cast<double>(later.steps) / static_cast<double>(window.steps);
  for (size_t rank = 0; rank < window.ranks.size(); ++rank) {
    for (const auto part : {&RankStep::rows, &RankStep::compute, &RankStep::wait, &RankStep::communication})
      window.ranks[rank].*part = std::lerp(window.ranks[rank].*part, later.ranks[rank].*part, weight);
  }
}

}  // namespace

void Timeline::add(int64_t step, std::span<const RankStep> ranks) {
  constexpr size_t most_windows = 512;
  Window latest{step, 1, {ranks.begin(), ranks.end()}};
  if (!windows_.empty() && windows_.back().steps < steps_each_) return merge(windows_.back(), latest);
  if (windows_.size() == most_windows) {
    for (size_t index = 0; index < most_windows / 2; ++index) {
      merge(windows_[2 * index], windows_[2 * index + 1]);
      windows_[index] = windows_[2 * index];
    }
    windows_.resize(most_windows / 2);
    steps_each_ *= 2;
  }
  windows_.push_back(std::move(latest));
}

}  // namespace plumb
