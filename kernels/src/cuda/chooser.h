#pragma once

#include <set>
#include <string>
#include <vector>

#include "cuda/choice_cache.h"
#include "plumb/kernels/devices.h"
#include "verify/node_run.h"

namespace plumb::cuda {

/// Picks a node's kernel by checking and timing the candidates, and remembers the outcome on disk.
class Chooser {
 public:
  /// `identity` names the GPU, driver, libraries and path: what is known of one says nothing of another.
  /// Unless it `times` them, the first candidate that passes is taken.
  explicit Chooser(const std::string& identity, const std::filesystem::path& folder = default_cache_folder(),
                   bool times = true);

  /// There is at least one candidate. Throws Error if none of them is right.
  Kernel choose(Device& device, const Node& node, std::vector<Kernel> candidates);
  /// A line for each kernel that was passed over because it failed its check, in this run or an earlier one.
  const std::vector<std::string>& failures() const { return failures_; }

  /// See kernel_choices() and prefer_kernels(). What is preferred is not saved for other runs.
  const KernelChoices& choices() const { return choices_; }
  void prefer(const KernelChoices& preferred);

 private:
  /// Whether the kernel that was preferred for the node is among the candidates, and passes its check.
  bool can_keep(Device& device, const std::string& signature, const Node& node,
                const std::vector<Kernel>& candidates);
  struct Passed {
    std::string name;
    /// With those of the node that makes its private input. 0 where there is nothing to compare it with.
    double seconds = 0;
  };
  /// Checks those not known to be faulty.
  std::vector<Passed> passing(Device& device, const std::string& signature, const Node& node,
                              const std::vector<Kernel>& candidates);
  /// On the node itself, for those that passed on its stand-in. It drops any that were far behind there.
  static void time_again(Device& device, const Node& node, const std::vector<Kernel>& candidates,
                         std::vector<Passed>& passed);
  /// Saves the choice, and returns its name. That is empty if none passed.
  std::string keep_fastest(const std::string& signature, const std::vector<Passed>& passed);

  ChoiceCache cache_;
  bool times_;
  /// Exceptions, by signature and kernel. They may not happen again, so they are not saved.
  std::map<std::string, std::map<std::string, std::string>> errors_;
  KernelChoices choices_;
  /// The signatures whose choice was given from outside, and has not been used yet.
  std::set<std::string> unchecked_;
  std::set<std::pair<std::string, std::string>> reported_;
  std::vector<std::string> failures_;
};

}  // namespace plumb::cuda
