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

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

}  // namespace plumb::cli
