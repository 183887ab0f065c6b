#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace plumb::fuzz {

using Seeds = std::vector<std::string>;

/// A parser under test. Defining one at namespace scope, in any source of this folder, adds it to plumb_fuzz.
struct Target {
  /// `run` may throw InputError, and anything else that it throws is a finding. `seeds` makes valid inputs:
  /// one that `run` refuses is a finding too.
  Target(std::string_view name, void (*run)(std::string_view bytes), Seeds (*seeds)());
};

/// Writes a file in a folder that lasts as long as the process, and returns its path.
std::filesystem::path put(const std::filesystem::path& name, std::string_view bytes);

/// Makes a finding of a property that does not hold.
void expect(bool holds, std::string_view property);

}  // namespace plumb::fuzz
