#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace plumb::race {

/// One shape as it was written.
struct ShapeRow {
  /// Such as "gemm.csv:12".
  std::string source;
  /// Trimmed and in lower case. Empty cells are left out.
  std::map<std::string, std::string> fields;
};

/// Whether the name is that of a table, and not of a workload.
bool is_table(const std::filesystem::path& path);

/// These throw InputError, naming the file and line, or the option.
std::vector<ShapeRow> read_shape_table(const std::filesystem::path& path);
/// From "name=value,name=value".
ShapeRow read_shape_option(const std::string& text);

}  // namespace plumb::race
