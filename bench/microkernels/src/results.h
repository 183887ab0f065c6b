#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel_sources.h"
#include "problems.h"

namespace plumb::race {

/// The best rates that were measured on this machine, a second.
struct Ceilings {
  double flops = 0;
  /// The source and shape that reached it.
  std::string gemm{};
  double bytes = 0;
};

struct Entry {
  std::string source;
  std::string kernel;
  /// A kernel with a fault is not timed.
  std::optional<std::string> fault{};
  /// Of one run, in each repetition.
  std::vector<double> seconds{};

  double median() const;
};

/// What became of one problem.
struct Race {
  Problem problem;
  /// Why no kernel ran, if none did.
  std::optional<std::string> left_out{};
  /// Whether that was an error, and not a limit.
  bool failed = false;
  bool sampled = false;
  /// Source by source. The first of Plumb's is the one that a step would use.
  std::vector<Entry> entries{};

  /// Null if the source has no kernel that is right.
  const Entry* fastest(const std::string& source) const;
  /// Null if it is wrong, or Plumb has none.
  const Entry* chosen() const;
  double flop_rate(const Entry& entry) const { return problem.node.flops() / entry.median(); }
  double byte_rate(const Entry& entry) const { return problem.bytes() / entry.median(); }
};

/// How many times as fast Plumb is as an opponent's fastest kernel: geometric means over a family's shapes.
struct Ratio {
  std::string family;
  std::string opponent;
  int64_t shapes = 0;
  double chosen = 0;
  double fastest = 0;
  /// The least of the ratios that `chosen` is the mean of.
  double worst = 0;
};

struct Results {
  Options options;
  std::vector<KernelSource> sources;
  Ceilings ceilings{};
  std::vector<Race> races{};

  std::vector<Ratio> ratios() const;
};

void print_tables(const Results& results);
std::string to_json(const Results& results);
std::string roofline_svg(const Results& results);

}  // namespace plumb::race
