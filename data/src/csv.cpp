#include "plumb/data/csv.h"

#include "readers.h"
#include "table/records.h"
#include "text/strings.h"

namespace plumb {

std::vector<CsvRow> read_csv(const std::filesystem::path& path) {
  constexpr uintmax_t max_bytes = uintmax_t{64} << 20;
  const std::string whole = read_text_file(path, max_bytes, /*encoding=*/"").text;
  std::string text;
  for (std::string_view rest = whole; !rest.empty(); take_start(rest, "\n")) {
    const std::string_view line = take_while(rest, [](char c) { return c != '\n'; });
    text.append(trim(line).starts_with('#') ? "" : line).append("\n");
  }
  const char separator = find_separator(text, std::nullopt, QuoteMarks::enclose);
  const Records records(std::move(text), separator, QuoteMarks::enclose);
  naming(path, [&] { records.check_quotes(); });

  std::vector<CsvRow> rows;
  for (const Record& record : records.list) {
    rows.push_back({record.line});
    for (size_t column = 0; column < record.width; ++column)
      rows.back().cells.emplace_back(records.cell(record, column));
  }
  return rows;
}

}  // namespace plumb
