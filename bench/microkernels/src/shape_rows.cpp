#include "shape_rows.h"

#include <algorithm>
#include <cctype>
#include <fmt/core.h>

#include "plumb/core/error.h"
#include "plumb/core/files.h"

namespace plumb::race {
namespace {

std::string tidied(std::string text) {
  text.erase(text.find_last_not_of(" \t") + 1);
  text.erase(0, text.find_first_not_of(" \t"));
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// Without a byte order mark, and with every line ended by '\n'. Of UTF-16 only the ASCII matters here.
std::string plain_text(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    const size_t low = bytes[0] == '\xff' ? 0 : 1;
    std::string narrow;
    for (size_t unit = 2; unit + 1 < bytes.size(); unit += 2)
      narrow += bytes[unit + 1 - low] == 0 ? bytes[unit + low] : '?';
    bytes = narrow;
  }
  std::string text;
  for (size_t index = bytes.starts_with("\xef\xbb\xbf") ? 3 : 0; index < bytes.size(); ++index) {
    if (bytes.compare(index, 2, "\r\n") != 0) text += bytes[index] == '\r' ? '\n' : bytes[index];
  }
  return text + '\n';
}

/// Takes one record off the front of `text`. Quotes may hold separators and line ends.
std::vector<std::string> take_cells(std::string_view& text, char separator, const std::string& source) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    // A doubled quote closes and opens. One in the midst of a bare cell is only a letter.
    if (letter == '"' && (quoted || tidied(cells.back()).empty() || text[index - 1] == '"')) {
      quoted = !quoted;
    } else if (quoted || (letter != separator && letter != '\n')) {
      cells.back() += letter;
    } else {
      cells.back() = tidied(cells.back());
      if (letter == '\n') {
        text.remove_prefix(index + 1);
        while (!cells.empty() && cells.back().empty()) cells.pop_back();
        return cells;
      }
      cells.emplace_back();
    }
  }
  throw InputError(fmt::format("{}: a quotation mark is never closed", source));
}

void add_field(ShapeRow& row, const std::string& name, const std::string& value) {
  if (value.empty()) return;
  if (name.empty()) throw InputError(fmt::format("{}: the value '{}' has no name", row.source, value));
  if (!row.fields.emplace(name, value).second)
    throw InputError(fmt::format("{}: '{}' is given twice", row.source, name));
}

}  // namespace

bool is_table(const std::filesystem::path& path) {
  const std::string extension = tidied(path.extension().string());
  return extension == ".csv" || extension == ".tsv" || extension == ".txt";
}

std::vector<ShapeRow> read_shape_table(const std::filesystem::path& path) {
  const std::string contents = plain_text(read_file(path));
  if (contents.find('\0') != std::string::npos)
    throw InputError(fmt::format("{} is not text; save it as CSV", path.string()));
  std::vector<std::string> header;
  std::vector<ShapeRow> rows;
  char separator = ',';
  int64_t number = 1;
  for (std::string_view text = contents; !text.empty();) {
    const std::string_view before = text;
    const std::string_view line = text.substr(0, text.find('\n'));
    ShapeRow row{fmt::format("{}:{}", path.string(), number), {}};
    std::vector<std::string> cells;
    if (tidied(std::string(line)).starts_with('#') || line.starts_with("sep=")) {
      text.remove_prefix(line.size() + 1);
    } else {
      const size_t first_separator = line.find_first_of(",;");
      if (header.empty())
        separator = first_separator == std::string_view::npos ? '\t' : line[first_separator];
      cells = take_cells(text, separator, row.source);
    }
    number += std::ranges::count(before.substr(0, before.size() - text.size()), '\n');
    if (cells.empty()) continue;
    if (header.empty()) {
      if (std::isdigit(static_cast<unsigned char>(cells.back()[0])) != 0)
        throw InputError(fmt::format("{}: the first row must name the columns, such as m,n,k", row.source));
      header = cells;
      continue;
    }
    if (cells.size() > header.size())
      throw InputError(
          fmt::format("{}: there are {} values for {} columns", row.source, cells.size(), header.size()));
    for (size_t column = 0; column < cells.size(); ++column) add_field(row, header[column], cells[column]);
    rows.push_back(std::move(row));
  }
  if (rows.empty())
    throw InputError(
        fmt::format("{} has no shapes; it needs a row of column names, then a row for each", path.string()));
  return rows;
}

ShapeRow read_shape_option(const std::string& text) {
  ShapeRow row{"--shape " + text, {}};
  const std::string line = text + '\n';
  std::string_view rest = line;
  for (const std::string& cell : take_cells(rest, ',', row.source)) {
    const size_t equals = cell.find('=');
    if (equals == std::string::npos || equals + 1 == cell.size())
      throw InputError(fmt::format("{}: '{}' must be name=value, as in m=512,n=64,k=256", row.source, cell));
    add_field(row, tidied(cell.substr(0, equals)), tidied(cell.substr(equals + 1)));
  }
  return row;
}

}  // namespace plumb::race
