#include <algorithm>
#include <fmt/core.h>

#include "cli/text.h"
#include "results.h"

namespace plumb::race {
namespace {

using cli::Row;

std::string duration(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.2f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s ", seconds);
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }
std::string times(double ratio) { return fmt::format("{:.2f}x", ratio); }

Row row_of(const Race& race, const Entry& entry, const Ceilings& ceilings) {
  const std::string source = fmt::format("{} {}", &entry == race.chosen() ? '*' : ' ', entry.source);
  if (entry.fault) return {source, entry.kernel, "WRONG"};
  const auto [low, high] = std::ranges::minmax(entry.seconds);
  const double flops = race.flop_rate(entry);
  return {source,
          entry.kernel,
          duration(entry.median()),
          percent((high - low) / entry.median()),
          flops > 0 ? fmt::format("{:.1f}", flops / 1e9) : "",
          flops > 0 ? percent(flops / ceilings.flops) : "",
          fmt::format("{:.1f}", race.byte_rate(entry) / 1e9),
          percent(race.byte_rate(entry) / ceilings.bytes),
          race.chosen() != nullptr ? times(entry.median() / race.chosen()->median()) : ""};
}

void print_race(const Race& race, const Ceilings& ceilings) {
  const Problem& problem = race.problem;
  fmt::print("\n{}  ({}{})\n", problem.label, problem.source,
             problem.count > 1 ? fmt::format(", {} times", problem.count) : "");
  if (race.left_out) return fmt::print("  {}: {}\n", race.failed ? "FAILED" : "left out", *race.left_out);
  std::vector<Row> rows{
      {"  team", "kernel", "time", "spread", "GFLOP/s", "of GEMM", "GB/s", "of memory", "time / *"}};
  for (const Entry& entry : race.entries) rows.push_back(row_of(race, entry, ceilings));
  cli::print_table("llrrrrrrr", rows);
  for (const Entry& entry : race.entries) {
    if (entry.fault) fmt::print("  {} {} is wrong: {}\n", entry.source, entry.kernel, *entry.fault);
  }
}

}  // namespace

void print_tables(const Results& results) {
  const Ceilings& ceilings = results.ceilings;
  std::vector<Row> setting;
  setting.reserve(results.sources.size() + 3);
  for (const KernelSource& source : results.sources) setting.push_back({source.name, source.description});
  setting.push_back(
      {"GEMM ceiling", fmt::format("{:.1f} GFLOP/s ({})", ceilings.flops / 1e9, ceilings.gemm)});
  setting.push_back({"memory ceiling", fmt::format("{:.1f} GB/s", ceilings.bytes / 1e9)});
  setting.push_back(
      {"times", fmt::format("the median of {}, with {} caches; * is the kernel that a step would use",
                            results.options.repetitions, results.options.cold ? "cold" : "warm")});
  cli::print_table("ll", setting);
  for (const Race& race : results.races) print_race(race, ceilings);

  std::vector<Row> rows{{"family", "opponent", "shapes", "chosen", "fastest", "worst shape"}};
  for (const Ratio& ratio : results.ratios()) {
    rows.push_back({ratio.family, ratio.opponent, std::to_string(ratio.shapes), times(ratio.chosen),
                    times(ratio.fastest), times(ratio.worst)});
  }
  if (rows.size() > 1) {
    fmt::print("\nThe speed of Plumb's kernel over that of each opponent's fastest, as geometric means:\n");
    cli::print_table("llrrrr", rows);
  }
  const auto left_out =
      std::ranges::count_if(results.races, [](const Race& race) { return race.left_out.has_value(); });
  if (left_out > 0) fmt::print("\n{} of {} shapes were left out.\n", left_out, results.races.size());
}

}  // namespace plumb::race
