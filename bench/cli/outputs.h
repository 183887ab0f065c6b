#pragma once

#include <filesystem>
#include <vector>

namespace plumb::cli {

/// Throws InputError, naming `option`, if `output` is one of the `inputs` under any name, or cannot be
/// written.
void check_output(std::string_view option, const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs);

}  // namespace plumb::cli
