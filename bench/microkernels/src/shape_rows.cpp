#include "shape_rows.h"

#include <cctype>
#include <fmt/core.h>
#include <sstream>

#include "plumb/core/error.h"
#include "plumb/data/csv.h"

namespace plumb::race {
namespace {

std::string tidied(std::string text) {
  text.erase(text.find_last_not_of(" \t") + 1);
  text.erase(0, text.find_first_not_of(" \t"));
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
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
  std::vector<std::string> header;
  std::vector<ShapeRow> rows;
  for (auto& [line, cells] : read_csv(path)) {
    ShapeRow row{fmt::format("{}:{}", path.string(), line), {}};
    for (std::string& cell : cells) cell = tidied(cell);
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
  std::istringstream cells(text);
  for (std::string cell; std::getline(cells, cell, ',');) {
    cell = tidied(cell);
    const size_t equals = cell.find('=');
    if (equals == std::string::npos || equals + 1 == cell.size())
      throw InputError(fmt::format("{}: '{}' must be name=value, as in m=512,n=64,k=256", row.source, cell));
    add_field(row, tidied(cell.substr(0, equals)), tidied(cell.substr(equals + 1)));
  }
  return row;
}

}  // namespace plumb::race
