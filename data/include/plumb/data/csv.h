#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace plumb {

struct CsvRow {
  int64_t line = 0;
  /// Up to the last that is not empty, each without the white space around it.
  std::vector<std::string> cells{};
};

/// The rows of a small CSV file, in any encoding and with any separator that load_data() finds by itself.
/// Blank rows, and lines that start with #, are left out. Throws InputError, naming the file.
std::vector<CsvRow> read_csv(const std::filesystem::path& path);

}  // namespace plumb
