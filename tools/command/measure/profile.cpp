#include "measure/profile.h"

#include <fmt/format.h>

#include "cli/text.h"
#include "plumb/bench/profile.h"

namespace plumb::cli {

void print_profile(const BenchRecord& record) {
  constexpr size_t most_kernels = 3;
  double total = 0;
  for (const KernelTime& kernel : record.kernels) total += kernel.seconds;
  std::vector<Row> rows{{"ms", "share", "GFLOP/s", "layer", "phase", "kernels"}};
  for (LayerTime& time : by_layer(record.kernels)) {
    if (time.kernels.size() > most_kernels) {
      time.kernels.resize(most_kernels);
      time.kernels.emplace_back("...");
    }
    rows.push_back({milliseconds(time.seconds), fmt::format("{:.1f}%", 100 * time.seconds / total),
                    gigaflops(time.flops, time.seconds), time.layer, std::string(time.phase),
                    fmt::format("{}", fmt::join(time.kernels, "; "))});
  }
  rows.push_back({milliseconds(total), "100.0%", gigaflops(record.flops, total), "total"});
  fmt::print("{}, layer by layer:\n", record.workload);
  print_table("rrrlll", rows);
  fmt::print("\n");
}

std::string milliseconds(double seconds) { return fmt::format("{:.3f}", 1e3 * seconds); }

std::string gigaflops(double flops, double seconds) {
  return flops > 0 ? fmt::format("{:.1f}", flops / seconds / 1e9) : "";
}

}  // namespace plumb::cli
