#include "split.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "plumb/core/random.h"
#include "readers.h"

namespace plumb {
namespace {

/// An order of which every beginning holds each class in proportion.
std::vector<int64_t> stratified_order(std::span<const int64_t> labels) {
  std::vector<int64_t> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  shuffle_fixed(order);

  std::unordered_map<int64_t, double> sizes, seen;
  for (const int64_t label : labels) ++sizes[label];
  std::vector<double> places(labels.size());
  for (const int64_t sample : order) places[sample] = ++seen[labels[sample]] / (sizes[labels[sample]] + 1);
  std::ranges::stable_sort(order, {}, [&](int64_t sample) { return places[sample]; });
  return order;
}

}  // namespace

void shuffle_fixed(std::span<int64_t> numbers) {
  Random random(/*seed=*/0);
  for (int64_t i = std::ssize(numbers) - 1; i > 0; --i) std::swap(numbers[i], numbers[random.below(i + 1)]);
}

Split split_samples(const std::filesystem::path& path, std::span<const int64_t> labels, OwnParts own,
                    const DataOptions& options, std::vector<std::string>& notices) {
  if (options.test_only && !own.test) {
    Split all{.test = std::vector<int64_t>(labels.size())};
    std::iota(all.test.begin(), all.test.end(), 0);
    return all;
  }
  const std::vector<int64_t> order = stratified_order(labels);
  std::span<const int64_t> left = order;
  const auto take = [&](size_t count) {
    std::vector<int64_t> taken(left.begin(), left.begin() + count);
    std::ranges::sort(taken);
    left = left.subspan(count);
    return taken;
  };
  const auto hold_out = [&](double share, std::string_view part) {
    const size_t count = std::max<size_t>(1, std::llround(share * static_cast<double>(left.size())));
    if (count >= left.size()) reject(path, "too few samples ({}) to hold out a {} part", left.size(), part);
    return take(count);
  };

  Split split;
  if (!own.test) {
    split.test = hold_out(test_share, "test");
    notices.push_back(fmt::format("{} has no test part, so a fixed {} of its {} samples are held out as one",
                                  path.string(), split.test.size(), labels.size()));
  }
  if (options.validation > 0 && own.validation) {
    notices.push_back(
        fmt::format("{} has a validation part of its own, so no other is held out", path.string()));
  } else if (options.validation > 0) {
    split.validation = hold_out(options.validation, "validation");
  }
  split.train = take(left.size());
  return split;
}

}  // namespace plumb
