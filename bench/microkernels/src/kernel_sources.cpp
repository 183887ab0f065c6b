#include "kernel_sources.h"

#include <algorithm>
#include <fmt/format.h>

#include "opponents/opponents.h"
#include "plumb/core/ops/matmul.h"

namespace plumb::race {
namespace {

Contenders timed_whole(std::vector<Kernel> kernels) {
  Contenders contenders;
  for (Kernel& kernel : kernels) contenders.push_back({std::move(kernel)});
  return contenders;
}

KernelSource source_of(const std::string& name, const std::shared_ptr<Device>& device, Precision precision,
                       bool chosen_only) {
  return {name, device->description_in(precision), device, [=](const Node& node) {
            std::vector<Kernel> kernels = device->candidates(node);
            if (kernels.empty()) return Contenders();
            // The results take the first for the one that a step would use.
            const std::string chosen = device->choose(node).name;
            std::ranges::stable_partition(kernels,
                                          [&](const Kernel& kernel) { return kernel.name == chosen; });
            if (chosen_only) kernels.resize(1);
            return timed_whole(std::move(kernels));
          }};
}

/// The libraries are only asked for what they compute as it stands.
KernelSource source_of(const Library& library, const std::shared_ptr<Device>& device) {
  return {library.name, library.description, device, [library](const Node& node) {
            const bool takes_types = node.uses(DType::bfloat16)
                                         ? library.has_bfloat16_gemm && node.op.is<ops::MatMul>()
                                         : !node.uses(DType::float16);
            return takes_types && node.epilogue.empty() ? library.contenders(node) : Contenders();
          }};
}

std::vector<KernelSource> opponents_on_host(const Options& options, const std::shared_ptr<Device>& device) {
  std::vector<KernelSource> sources{source_of("library", cpu_device({Kernels::library, options.threads}),
                                              options.precision, /*chosen_only=*/false),
                                    source_of(openblas(options.threads), device),
                                    source_of(eigen(options.threads), device)};
#ifdef PLUMB_WITH_ONEDNN
  sources.push_back(source_of(onednn(options.threads), device));
#endif
  return sources;
}

}  // namespace

std::vector<KernelSource> make_sources(const Options& options, const std::shared_ptr<Device>& device,
                                       const std::vector<OwnKernels>& own) {
  if (!own.empty() && !is_host(*device))
    throw InputError("kernels of your own are raced on the CPU; use --device cpu");
  std::vector<KernelSource> sources;
  if (is_host(*device)) sources = opponents_on_host(options, device);
  sources.insert(sources.begin(), source_of(our_source, device, options.precision, options.chosen_only));
  for (const OwnKernels& kernels : own) {
    if (std::ranges::find(sources, kernels.name, &KernelSource::name) != sources.end())
      throw InputError(fmt::format("the name '{}' is taken; give your kernels another", kernels.name));
    sources.push_back(
        {kernels.name, "your own kernels", device, [kernels, threads = options.threads](const Node& node) {
           return timed_whole(kernels.candidates(node, threads));
         }});
  }
  if (options.opponents.empty()) return sources;

  std::vector<std::string> names{"none"};
  for (const KernelSource& source : sources) names.push_back(source.name);
  for (const std::string& name : options.opponents) {
    if (std::ranges::find(names, name) == names.end()) {
      throw InputError(fmt::format("--with: this build has no '{}' for this device; use {}", name,
                                   fmt::join(names, ", ")));
    }
  }
  std::erase_if(sources, [&](const KernelSource& source) {
    return source.name != our_source &&
           std::ranges::find(options.opponents, source.name) == options.opponents.end();
  });
  return sources;
}

}  // namespace plumb::race
