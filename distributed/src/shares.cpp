#include "shares.h"

#include <algorithm>
#include <cmath>

namespace plumb {
namespace {

constexpr int64_t fewest_rows = 2;
/// A gain below this part of a step is noise.
constexpr double least_gain = 0.04;

double seconds_for(int64_t rows, const Pace& pace, double Pace::* speed = &Pace::forecast) {
  return rows > 0 ? static_cast<double>(rows) / pace.*speed : 0;
}

double longest(const Shares& shares, std::span<const Pace> paces, double Pace::* speed) {
  double seconds = 0;
  for (size_t rank = 0; rank < shares.size(); ++rank)
    seconds = std::max(seconds, seconds_for(shares[rank], paces[rank], speed));
  return seconds;
}

}  // namespace

Shares equal_shares(int64_t rows, int ranks) {
  const int64_t busy = std::clamp<int64_t>(rows / fewest_rows, 1, ranks);
  Shares shares(ranks);
  for (int64_t rank = 0; rank < busy; ++rank) shares[rank] = rows / busy + (rank < rows % busy ? 1 : 0);
  return shares;
}

int64_t ShareRange::grain_for(const Shares& equal, bool on_gpu) {
  const int64_t grains = on_gpu ? 8 : 16;
  return (equal[0] + grains - 1) / grains;
}

ShareRange ShareRange::around(int64_t equal, int64_t grain, bool on_gpu, int64_t most_rows) {
  if (equal < fewest_rows) return {equal, equal};
  const int64_t low = std::max(fewest_rows, on_gpu ? equal / 4 : 0);
  const int64_t high = std::clamp(most_rows, equal, equal * (on_gpu ? 2 : 3));
  return {equal - (equal - low) / grain * grain, equal + (high - equal) / grain * grain};
}

Shares ProportionalBalancer::best_for(Shares shares, std::span<const Pace> paces) const {
  while (true) {
    size_t giver = 0;
    size_t taker = 0;
    double giver_seconds = 0;
    double taker_seconds = INFINITY;
    for (size_t rank = 0; rank < shares.size(); ++rank) {
      const double now = seconds_for(shares[rank], paces[rank]);
      if (can_give(shares, rank) && now > giver_seconds) {
        giver = rank;
        giver_seconds = now;
      }
      const double then =
          can_take(shares, rank) ? seconds_for(shares[rank] + grain(), paces[rank]) : INFINITY;
      if (then < taker_seconds) {
        taker = rank;
        taker_seconds = then;
      }
    }
    if (taker_seconds >= giver_seconds) return shares;
    shares[giver] -= grain();
    shares[taker] += grain();
  }
}

void ProportionalBalancer::update(Shares& shares, std::span<const Pace> paces) {
  constexpr double enough_regret = 0.2;
  constexpr double most_at_once = 0.15;
  for (size_t rank = 0; rank < shares.size(); ++rank) {
    if (shares[rank] > 0 && !(paces[rank].forecast > 0)) return;
  }
  const Shares best = best_for(shares, paces);
  const auto gain_by = [&](double Pace::* speed) {
    return 1 - longest(best, paces, speed) / longest(shares, paces, speed);
  };
  // A single stall echoes in a forecast for several steps, but not in what is observed.
  const double gain = std::min(gain_by(&Pace::forecast), gain_by(&Pace::observed));
  const double observations = std::min(1.0, longest(shares, paces, &Pace::observed) / shortest_observation);
  regret_ = std::max(0.0, regret_ + observations * std::min(gain - least_gain, most_at_once));
  if (regret_ < enough_regret) return;
  shares = best;
  regret_ = 0;
}

void StepwiseBalancer::update(Shares& shares, std::span<const Pace> paces) {
  constexpr size_t steps_to_judge = 5;
  constexpr double change_of_speed = 0.1;
  // Reports come a step late.
  if (!std::ranges::equal(shares, paces, {}, {}, &Pace::rows)) return;
  ranks_.resize(shares.size());
  for (size_t rank = 0; rank < shares.size(); ++rank) ranks_[rank].seconds.push_back(paces[rank].seconds);
  if (ranks_[0].seconds.size() < steps_to_judge) return;

  for (size_t rank = 0; rank < shares.size(); ++rank) {
    auto& [seconds, known] = ranks_[rank];
    // The median, since the first steps of a share are not yet replayed as a graph.
    std::ranges::sort(seconds);
    const double typical = seconds[seconds.size() / 2];
    seconds.clear();
    const double before = known.try_emplace(shares[rank], typical).first->second;
    if (std::abs(typical / before - 1) > change_of_speed) known = {{shares[rank], typical}};
  }
  move(shares);
}

void StepwiseBalancer::move(Shares& shares) const {
  const Shares old = shares;
  const auto seconds_of = [&](size_t rank) { return ranks_[rank].known.at(old[rank]); };
  const auto seconds_with_more = [&](size_t rank) {
    const auto known = ranks_[rank].known.find(old[rank] + grain());
    // Unless it was seen, as if it had no fixed cost, which is the cautious guess.
    return known != ranks_[rank].known.end()
               ? known->second
               : seconds_of(rank) * static_cast<double>(old[rank] + grain()) / static_cast<double>(old[rank]);
  };
  std::vector<size_t> givers, takers;
  for (size_t rank = 0; rank < shares.size(); ++rank) {
    if (can_give(shares, rank)) givers.push_back(rank);
    if (can_take(shares, rank)) takers.push_back(rank);
  }
  std::ranges::stable_sort(givers, std::greater{}, seconds_of);
  std::ranges::stable_sort(takers, {}, seconds_with_more);
  for (size_t pair = 0; pair < std::min(givers.size(), takers.size()); ++pair) {
    if (seconds_with_more(takers[pair]) >= seconds_of(givers[pair]) * (1 - least_gain)) return;
    shares[givers[pair]] -= grain();
    shares[takers[pair]] += grain();
  }
}

}  // namespace plumb
