#include "measure/profile.h"

#include <algorithm>
#include <fmt/format.h>

#include "cli/text.h"

namespace plumb::cli {
namespace {

/// One layer's kernels in one phase.
struct LayerTime {
  std::string layer;
  std::string_view phase;
  double seconds = 0, flops = 0;
  /// The slowest first.
  std::vector<std::string> kernels{};
};

std::vector<LayerTime> by_layer(const std::vector<KernelTime>& kernels) {
  const std::vector<std::string_view> phases = phases_of(kernels);
  std::vector<std::pair<const KernelTime*, std::string_view>> slowest;
  slowest.reserve(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i) slowest.emplace_back(&kernels[i], phases[i]);
  std::ranges::stable_sort(slowest, std::greater(), [](const auto& each) { return each.first->seconds; });

  std::vector<LayerTime> layers;
  for (const auto& each : slowest) {
    const KernelTime& kernel = *each.first;
    auto layer = std::ranges::find_if(layers, [&](const LayerTime& known) {
      return known.layer == kernel.origin.module && known.phase == each.second;
    });
    if (layer == layers.end()) layer = layers.insert(layer, {kernel.origin.module, each.second});
    layer->seconds += kernel.seconds;
    layer->flops += kernel.flops;
    if (std::ranges::count(layer->kernels, kernel.kernel) == 0) layer->kernels.push_back(kernel.kernel);
  }
  std::ranges::stable_sort(layers, std::greater(), &LayerTime::seconds);
  return layers;
}

}  // namespace

std::vector<std::string_view> phases_of(const std::vector<KernelTime>& kernels) {
  std::vector<std::string_view> phases;
  // Neither the loss nor the optimiser is in a layer, but the gradients come between them.
  bool after_gradient = false;
  for (const KernelTime& kernel : kernels) {
    const Origin& origin = kernel.origin;
    after_gradient = after_gradient || origin.is_gradient;
    phases.emplace_back(origin.is_gradient                        ? "backward"
                        : after_gradient && origin.module.empty() ? "update"
                                                                  : "forward");
  }
  return phases;
}

void print_profile(const BenchRecord& record) {
  constexpr size_t most_kernels = 3;
  double total = 0;
  for (const KernelTime& kernel : record.kernels) total += kernel.seconds;
  std::vector<Row> rows{{"ms", "share", "GFLOP/s", "layer", "phase", "kernels"}};
  for (LayerTime& time : by_layer(record.kernels)) {
    if (time.layer.empty()) time.layer = time.phase == "update" ? "(optimizer)" : "(no layer)";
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
