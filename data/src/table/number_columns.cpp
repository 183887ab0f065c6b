#include "table/number_columns.h"

#include "table/numbers.h"
#include "text/strings.h"

namespace plumb {

const NumberColumns::Survey& NumberColumns::survey(int64_t column) {
  if (surveys_[column]) return *surveys_[column];
  Survey& found = surveys_[column].emplace();
  for (int64_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (is_missing(cell)) continue;
    const std::optional<double> point = parse_number(cell, DecimalMark::point);
    const bool settled = point && (found.point || std::ranges::all_of(cell, is_digit));
    const std::optional<double> comma = settled ? point : parse_number(cell, DecimalMark::comma);
    ++(point || comma ? found.numbers : found.others);
    std::optional<int64_t>& first = !comma ? found.point : !point ? found.comma : found.either;
    if (point != comma && !first) first = row;
  }
  return found;
}

const NumberColumns::Survey& NumberColumns::survey_of_all() {
  if (all_) return *all_;
  Survey& all = all_.emplace();
  for (int64_t column = 0; column < table_.columns(); ++column) {
    if (survey(column).others > 0) continue;
    if (!all.point) all.point = survey(column).point;
    if (!all.comma) all.comma = survey(column).comma;
  }
  return all;
}

DecimalMark NumberColumns::mark_of(int64_t column) {
  if (table_.options().table.decimal) return *table_.options().table.decimal;
  const Survey& own = survey(column);
  if (own.point && own.comma) {
    table_.refuse(*own.comma, column,
                  fmt::format("has a decimal comma, but {} on line {} has a decimal point",
                              in_quotes(table_.cell(*own.point, column)), table_.line(*own.point)));
  }
  if (own.comma) return DecimalMark::comma;
  if (own.point || !own.either) return DecimalMark::point;

  const Survey& all = survey_of_all();
  if (all.point && !all.comma) return DecimalMark::point;
  if (all.comma && !all.point && table_.separator() != ',') return DecimalMark::comma;
  const std::string_view cell = table_.cell(*own.either, column);
  const double with_point = *parse_number(cell, DecimalMark::point),
               with_comma = *parse_number(cell, DecimalMark::comma);
  // Spreadsheets separate cells by commas only where the comma is not the decimal mark.
  if (all.comma || table_.separator() != ',') {
    table_.refuse(*own.either, column,
                  fmt::format("is ambiguous, and no other cell settles it; give --decimal point if it is {}, "
                              "or --decimal comma if it is {}",
                              with_point, with_comma));
  }
  if (cell.find(',') != std::string_view::npos)
    table_.notice("read {} as {}; give --decimal comma if it is {}", in_quotes(cell), with_point, with_comma);
  return DecimalMark::point;
}

Column NumberColumns::read(int64_t column) {
  const DecimalMark mark = mark_of(column);
  std::vector<double> values(table_.rows(), NAN);
  std::string_view currency;
  for (int64_t row = 0; row < table_.rows(); ++row) {
    const std::string_view cell = table_.cell(row, column);
    if (is_missing(cell)) continue;
    const std::optional<double> value = parse_number(cell, mark);
    if (!value && is_number(cell)) table_.refuse(row, column, "does not have the mark that --decimal names");
    if (!value) {
      table_.refuse(row, column,
                    row == 0 ? "is not a number; if this line is the header, give it with --header"
                             : "is not a number; correct it, or leave the cell empty");
    }
    if (const std::string_view sign = currency_of(cell); !sign.empty()) {
      if (!currency.empty() && sign != currency)
        table_.refuse(row, column, fmt::format("is not in {}, as those above are", currency));
      currency = sign;
    }
    values[row] = *value;
  }
  return {table_.names()[column], std::move(values)};
}

}  // namespace plumb
