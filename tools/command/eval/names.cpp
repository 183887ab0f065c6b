#include "eval/names.h"

#include <algorithm>

namespace plumb::cli {

std::string csv_cell(std::string text) {
  const bool is_number = text.size() > 1 && text.find_first_not_of("0123456789.", 1) == std::string::npos;
  const bool is_signed_number = is_number && (text[0] == '-' || text[0] == '+');
  if (text.find_first_of("=+-@\t\r") == 0 && !is_signed_number) text.insert(0, "'");
  // Some spreadsheets split at semicolons and tabs too.
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string name_or_number(const std::vector<std::string>& names, int64_t index) {
  return index < std::ssize(names) ? names[index] : std::to_string(index);
}

std::string class_name(const std::vector<std::string>& classes, int64_t label) {
  if (classes.empty() || label < std::ssize(classes)) return name_or_number(classes, label);
  std::string name = "output " + std::to_string(label);
  while (std::ranges::count(classes, name) > 0) name += '_';
  return name;
}

}  // namespace plumb::cli
