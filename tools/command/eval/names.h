#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The names of samples and classes come from users' files, and may hold anything.

namespace plumb::cli {

std::string name_or_number(const std::vector<std::string>& names, int64_t index);
/// As a cell that a spreadsheet will not take for a formula.
std::string csv_cell(std::string text);
/// With nothing that a terminal would take for a command.
std::string printable(std::string text);

}  // namespace plumb::cli
