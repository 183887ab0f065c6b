#pragma once

#include <functional>
#include <string>
#include <vector>

#include "options.h"
#include "plumb/microkernels/race.h"

namespace plumb::race {

constexpr const char* our_source = "plumb";

struct Contender {
  /// Computes the node from and to Plumb's layouts. This is what is checked.
  Kernel kernel;
  /// The part of that which is timed, if not all. The kernel has run before, on the same operands.
  std::function<void(const Operands&)> timed_part{};
};
using Contenders = std::vector<Contender>;

/// Plumb, a library or a user. The tables and the JSON call it a team.
struct KernelSource {
  std::string name;
  std::string description;
  /// Where its kernels run.
  std::shared_ptr<Device> device;
  std::function<Contenders(const Node&)> contenders;
};

/// The source of `device`, then the opponents that the options ask for. Throws InputError for one that is not
/// there.
std::vector<KernelSource> make_sources(const Options& options, const std::shared_ptr<Device>& device,
                                       const std::vector<OwnKernels>& own);

inline bool is_host(const Device& device) { return device.memory() == host_memory(); }

}  // namespace plumb::race
