#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace plumb::cuda {

/// What is known of one node's kernels.
struct Choice {
  /// Empty until all have been tried.
  std::string kernel;
  /// What was wrong with each kernel that failed its check, by name.
  std::map<std::string, std::string> faults;
};

/// `${XDG_CACHE_HOME:-~/.cache}/plumb/kernels`, or empty when neither variable is set.
std::filesystem::path default_cache_folder();

/// Choices by node signature, in one JSON file for each identity and build of Plumb. A file that is damaged
/// or cannot be written only costs time, and processes can share one.
class ChoiceCache {
 public:
  /// With no folder nothing outlives the process.
  ChoiceCache(const std::string& identity, const std::filesystem::path& folder);

  Choice find(const std::string& signature) const;
  /// Applies `change` to the latest that any process knows of the node, and saves the result.
  void update(const std::string& signature, const std::function<void(Choice&)>& change);
  const std::filesystem::path& path() const { return path_; }

 private:
  std::string identity_;
  std::filesystem::path path_;
  std::map<std::string, Choice> choices_;
};

}  // namespace plumb::cuda
