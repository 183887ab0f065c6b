#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace plumb::cpu {

/// The folders, in the /sys under `root`, of this process's control groups for a controller, and of their
/// parents. Both versions of control groups are there, so some of the folders may not exist.
std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root);

}  // namespace plumb::cpu
