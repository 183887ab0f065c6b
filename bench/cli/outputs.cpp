#include "cli/outputs.h"

#include <fmt/core.h>

#include "plumb/core/error.h"
#include "plumb/core/files.h"

namespace plumb::cli {

void check_output(std::string_view option, const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs) {
  for (const std::filesystem::path& input : inputs) {
    std::error_code either_is_missing;
    if (std::filesystem::equivalent(output, input, either_is_missing)) {
      throw InputError(fmt::format("{} would overwrite {}, which this command reads; choose another path",
                                   option, input.string()));
    }
  }
  check_writable(output);
}

}  // namespace plumb::cli
