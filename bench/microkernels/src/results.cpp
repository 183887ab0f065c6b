#include "results.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace plumb::race {

double Entry::median() const {
  std::vector<double> sorted = seconds;
  std::ranges::sort(sorted);
  return (sorted.at(sorted.size() / 2) + sorted[(sorted.size() - 1) / 2]) / 2;
}

const Entry* Race::fastest(const std::string& source) const {
  const Entry* best = nullptr;
  for (const Entry& entry : entries) {
    if (entry.source == source && !entry.fault && (best == nullptr || entry.median() < best->median()))
      best = &entry;
  }
  return best;
}

const Entry* Race::chosen() const {
  return !entries.empty() && entries[0].source == our_source && !entries[0].fault ? entries.data() : nullptr;
}

std::vector<Ratio> Results::ratios() const {
  std::set<std::string> families;
  for (const Race& race : races) families.insert(race.problem.family);
  std::vector<Ratio> all;
  for (const std::string& family : families) {
    for (const KernelSource& opponent : std::span(sources).subspan(1)) {
      Ratio ratio{.family = family, .opponent = opponent.name, .worst = INFINITY};
      for (const Race& race : races) {
        const Entry* theirs = race.fastest(opponent.name);
        if (race.problem.family != family || theirs == nullptr || race.chosen() == nullptr) continue;
        ++ratio.shapes;
        ratio.worst = std::min(ratio.worst, theirs->median() / race.chosen()->median());
        ratio.chosen += std::log(theirs->median() / race.chosen()->median());
        ratio.fastest += std::log(theirs->median() / race.fastest(our_source)->median());
      }
      if (ratio.shapes == 0) continue;
      for (double* mean : {&ratio.chosen, &ratio.fastest})
        *mean = std::exp(*mean / static_cast<double>(ratio.shapes));
      all.push_back(ratio);
    }
  }
  return all;
}

}  // namespace plumb::race
