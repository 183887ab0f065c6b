#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/shared_options.h"

namespace plumb::race {

struct Options : cli::SharedOptions {
  /// Workloads and CSV files.
  std::vector<std::string> sources;
  std::vector<std::string> shapes;
  /// Empty for all, as is `opponents`.
  std::vector<std::string> families;
  std::vector<std::string> opponents;
  bool fused = false;
  bool chosen_only = false;
  std::optional<double> max_seconds;

  bool cold = false;
  double seconds = 0.02;
  int repetitions = 5;

  bool json = false;
  std::optional<std::filesystem::path> out;
};

/// Nothing if it only printed the help. Throws InputError for a wrong call.
std::optional<Options> parse_options(int argc, char** argv);

}  // namespace plumb::race
