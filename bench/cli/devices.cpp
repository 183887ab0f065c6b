#include "cli/devices.h"

#include <charconv>
#include <cstdio>
#include <fmt/core.h>
#include <set>

namespace plumb::cli {
namespace {

int gpu_index(const std::string& name) {
  if (name == "cuda") return 0;
  constexpr std::string_view prefix = "cuda:";
  if (name.starts_with(prefix)) {
    int index = 0;
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, index);
    if (error == std::errc() && end == last && index >= 0) return index;
  }
  throw InputError(fmt::format("--device: unknown device '{}'; use cpu, cuda, or cuda:N for GPU N", name));
}

std::shared_ptr<Device> open(const std::optional<std::string>& name, const CpuOptions& options, bool graphs) {
  if (name ? *name == "cpu" : !has_gpu()) return cpu_device(options);
  const int index = name ? gpu_index(*name) : 0;
  try {
    return cuda_device({.index = index, .kernels = options.kernels, .graphs = graphs});
  } catch (const Error& error) {
    if (name) throw InputError(fmt::format("--device {}: {}", *name, error.what()));
    std::fprintf(stderr, "using the CPU: %s\n", error.what());
    return cpu_device(options);
  }
}

}  // namespace

std::shared_ptr<Device> open_named_device(const std::optional<std::string>& name, const CpuOptions& options,
                                          bool graphs) {
  std::shared_ptr<Device> device = open(name, options, graphs);
  Device* address = device.get();
  return {address, [owner = std::move(device)](const Device* /*address*/) {
            try {
              print_notices(*owner);
            } catch (const Error& error) {
              // A GPU that has failed may refuse even this, and a deleter must not throw.
              std::fprintf(stderr, "note: %s\n", error.what());
            }
          }};
}

void print_notices(const Device& device) {
  static std::set<std::string> printed;
  for (const std::string& notice : device.notices()) {
    if (printed.insert(notice).second) std::fprintf(stderr, "note: %s\n", notice.c_str());
  }
}

}  // namespace plumb::cli
