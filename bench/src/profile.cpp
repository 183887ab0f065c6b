#include "plumb/bench/profile.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "median.h"

namespace plumb {

std::vector<KernelTime> profile_kernels(Step& step, std::span<const Tensor> inputs, int steps) {
  std::vector<KernelTime> kernels;
  std::vector<std::vector<double>> seconds;
  for (int taken = 0; taken < steps; ++taken) {
    kernels = step.profile(inputs);
    seconds.resize(kernels.size());
    for (size_t i = 0; i < kernels.size(); ++i) seconds[i].push_back(kernels[i].seconds);
  }
  for (size_t i = 0; i < kernels.size(); ++i) kernels[i].seconds = median_of(seconds[i]);
  return kernels;
}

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

std::vector<LayerTime> by_layer(const std::vector<KernelTime>& kernels) {
  const std::vector<std::string_view> phases = phases_of(kernels);
  std::vector<size_t> slowest(kernels.size());
  std::iota(slowest.begin(), slowest.end(), 0);
  std::ranges::stable_sort(slowest, std::greater(), [&](size_t i) { return kernels[i].seconds; });

  std::vector<LayerTime> layers;
  std::map<std::pair<std::string, std::string_view>, size_t> places;
  for (const size_t i : slowest) {
    const KernelTime& kernel = kernels[i];
    std::string name = kernel.origin.module;
    if (name.empty()) name = phases[i] == "update" ? "(optimizer)" : "(no layer)";
    const auto [place, is_new] = places.try_emplace({name, phases[i]}, layers.size());
    LayerTime& layer = is_new ? layers.emplace_back(LayerTime{name, phases[i]}) : layers[place->second];
    layer.seconds += kernel.seconds;
    layer.flops += kernel.flops;
    ++layer.launches;
    if (std::ranges::count(layer.kernels, kernel.kernel) == 0) layer.kernels.push_back(kernel.kernel);
  }
  std::ranges::stable_sort(layers, std::greater(), &LayerTime::seconds);
  return layers;
}

}  // namespace plumb
