#include <cmath>
#include <fmt/core.h>
#include <span>

#include "plumb/core/error.h"
#include "table/layout.h"
#include "table/numbers.h"
#include "text/strings.h"

namespace plumb {
namespace {

/// How far from the end a table's summary may start.
constexpr size_t summary_rows = 5;

/// How a cell speaks of totals: as "Total", "Average" or "North total" do.
enum class Says : uint8_t { nothing, total, statistic, phrase };

Says what_says(std::string_view cell) {
  if (cell.size() < 3 || cell.size() > 40 || is_digit(cell.back())) return Says::nothing;
  take_end(cell, ":");
  if (is_any_of(cell, {"total", "totals", "grand total", "subtotal", "sub-total", "sum", "summe", "gesamt",
                       "zwischensumme", "totale", "totaal", "total général", "sous-total", "somme", "suma"}))
    return Says::total;
  if (is_any_of(cell, {"average", "mean", "overall", "median", "min", "max"})) return Says::statistic;
  const bool phrase = cell.size() > 6 && (same_letters(cell.substr(0, 6), "total ") ||
                                          same_letters(cell.substr(cell.size() - 6), " total"));
  return phrase ? Says::phrase : Says::nothing;
}

/// How many of a row's numbers sum up the `others`, over too many rows for chance. Negative if it has none,
/// or one that is off.
int count_sums(const Records& records, const Record& row, Says says, std::span<const Record> others) {
  const int enough = says == Says::total ? 1 : says == Says::phrase ? 2 : 5;
  int sums = 0, numbers = 0;
  for (size_t column = 0; column < row.width; ++column) {
    if (!is_number(records.cell(row, column))) continue;
    const auto fits = [&](DecimalMark mark) {
      const double value = parse_number(records.cell(row, column), mark).value_or(NAN);
      double sum = 0, count = 0, terms = 0;
      for (const Record& other : others) {
        const std::optional<double> term = parse_number(records.cell(other, column), mark);
        if (!term || other.line == row.line) continue;
        sum += *term;
        ++count;
        terms += *term != 0 ? 1 : 0;
      }
      // The cells may have been rounded after they were added, and a mean has few digits.
      const bool is_mean = std::abs(sum / count - value) <= 1e-2 * std::abs(value);
      const bool is_sum = says != Says::statistic && std::abs(sum - value) <= 1e-3 * std::abs(value);
      sums += terms >= enough && (says == Says::statistic ? is_mean : is_sum) ? 1 : 0;
      // A row of totals may give the mean of some columns, but that proves nothing.
      return is_sum || (is_mean && says != Says::nothing);
    };
    const auto has_comma = [&](const Record& other) {
      return std::ranges::count(records.cell(other, column), ',');
    };
    if (!fits(DecimalMark::point) && !(std::ranges::any_of(others, has_comma) && fits(DecimalMark::comma)))
      return -1;
    ++numbers;
  }
  return numbers > 0 ? sums : -1;
}

/// Whether a column starts with numbers or dates, among which a word cannot be data.
bool holds_values(const Records& records, size_t column) {
  int values = 0, words = 0;
  for (const Record& row : std::span(records.list).first(std::min<size_t>(records.list.size(), 20))) {
    const std::string_view cell = records.cell(row, column);
    if (!is_missing(cell) && what_says(cell) == Says::nothing) ++(is_value(cell) ? values : words);
  }
  return values > 4 * words;
}

}  // namespace

std::vector<uint32_t> take_totals(Records& records, std::optional<TotalsRows> given,
                                  const std::set<std::string_view>& known) {
  if (given == TotalsRows::keep) return {};
  const std::span<const Record> list = records.list;
  std::vector<Record> data;
  std::vector<uint32_t> lines;
  // Words such as "Total" that were seen in data, and where the rows start that a subtotal would sum up.
  std::set<std::string_view> categories;
  size_t group = 0;
  const auto is_totals = [&](size_t place) {
    const Record& row = list[place];
    size_t column = 0;
    while (column < row.width && what_says(records.cell(row, column)) == Says::nothing) ++column;
    if (column == row.width) column = 0;
    const std::string_view word = records.cell(row, column);
    const Says says = what_says(word);
    const bool speaks = says == Says::total || says == Says::phrase;
    // At either end, a row may be totals in any language, and the last one in none.
    const bool at_an_end = place == 0 || place + summary_rows >= list.size();
    if (!(at_an_end || (speaks && !categories.contains(word))) || known.contains(word)) return false;
    const auto has_word = [&](const Record& other) { return records.cell(other, column) == word; };
    const bool lone = says != Says::phrase && !is_value(word) &&
                      std::none_of(list.rend() - place, list.rend(), has_word) &&
                      std::ranges::none_of(list.subspan(place + 1), has_word);
    const bool misfit = !is_value(word) && holds_values(records, column);
    const bool in_summary =
        lone && !speaks && !lines.empty() && !data.empty() && lines.back() > data.back().line;
    if ((misfit || in_summary) && says != Says::nothing) return true;
    if (!speaks && !lone && (says == Says::statistic || place + 1 < list.size())) return false;

    const Says as = in_summary ? Says::statistic : says;
    int sums = count_sums(records, row, as, place == 0 ? list : std::span<const Record>(data).subspan(group));
    if (sums < 0 && group > 0 && (at_an_end || lone)) sums = count_sums(records, row, as, data);
    if (sums < 0 && speaks && lone) sums = count_sums(records, row, as, list);
    if (speaks) group = data.size();
    if (sums > 1 || (sums == 1 && ((speaks && lone) || misfit || word.empty()))) return true;
    const bool doubtful = sums > 0 || (sums == 0 && says != Says::nothing && (lone || !lines.empty())) ||
                          (says == Says::total && ((lone && at_an_end) || !lines.empty()));
    if (doubtful && !given) {
      throw InputError(
          fmt::format("ambiguous: line {}, with {}, may be a row of totals; give --totals skip if "
                      "it is, or --totals keep if it is data",
                      row.line, in_quotes(word)));
    }
    if (!doubtful && sums < 0) categories.insert(word);
    return doubtful;
  };
  data.reserve(list.size());
  for (size_t place = 0; place < list.size(); ++place) {
    if (list.size() > 1 && is_totals(place)) {
      lines.push_back(list[place].line);
      group = data.size();
    } else {
      data.push_back(list[place]);
    }
  }
  records.list = std::move(data);
  return lines;
}

}  // namespace plumb
