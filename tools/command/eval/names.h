#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The names of samples and classes come from users' files, and may hold anything.

namespace plumb::cli {

std::string name_or_number(const std::vector<std::string>& names, int64_t index);
/// An output past the named classes is "output N", since a bare number could be one of their names.
std::string class_name(const std::vector<std::string>& classes, int64_t label);
/// As a cell that a spreadsheet will not take for a formula.
std::string csv_cell(std::string text);

}  // namespace plumb::cli
