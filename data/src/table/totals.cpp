#include <cmath>
#include <fmt/core.h>
#include <map>
#include <span>

#include "plumb/core/error.h"
#include "table/layout.h"
#include "table/numbers.h"
#include "text/strings.h"

namespace plumb {
namespace {

/// How a cell speaks of totals: as "Total", "Average" or "North total" do.
enum class Says : uint8_t { nothing, total, mean, phrase };

Says what_says(std::string_view cell) {
  if (cell.size() < 3 || cell.size() > 40 || is_digit(cell.back())) return Says::nothing;
  take_end(cell, ":");
  if (is_any_of(cell, {"total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale",
                       "totaal", "total général", "somme", "suma"}))
    return Says::total;
  if (is_any_of(cell, {"average", "mean"})) return Says::mean;
  const bool phrase = cell.size() > 6 && (same_letters(cell.substr(0, 6), "total ") ||
                                          same_letters(cell.substr(cell.size() - 6), " total"));
  return phrase ? Says::phrase : Says::nothing;
}

/// A row that may be totals, and the cell that says so.
struct Suspect {
  size_t row, column;
  Says says;
  /// Whether each of its numbers sums up its column, and how many do so over too many rows for chance.
  bool adds_up = true;
  int numbers = 0, sums = 0;
};

struct Tally {
  double sum = 0, count = 0;
  int terms = 0;

  /// The cells may have been rounded after they were added, and a mean has few digits.
  bool sums_to(double value) const { return std::abs(sum - value) <= 1e-3 * std::abs(value); }
  bool has_mean(double value) const { return std::abs(sum / count - value) <= 1e-2 * std::abs(value); }
};

/// Holds the suspects' numbers against those of all other rows, and of the rows since the suspect before.
void add_up(const Records& records, size_t column, std::vector<Suspect>& suspects) {
  const auto cell = [&](size_t row) { return records.cell(records.list[row], column); };
  const auto is_open = [&](const Suspect& each) { return each.adds_up && is_number(cell(each.row)); };
  if (std::ranges::none_of(suspects, is_open)) return;
  std::vector<int> terms(suspects.size(), -1);
  for (const DecimalMark mark : {DecimalMark::point, DecimalMark::comma}) {
    const auto has_comma = [&](const Record& row) {
      return records.cell(row, column).find(',') != std::string_view::npos;
    };
    if (mark == DecimalMark::comma && std::ranges::none_of(records.list, has_comma)) break;
    std::vector<Tally> blocks(suspects.size() + 1);
    Tally all;
    for (size_t row = 0, next = 0; row < records.list.size(); ++row) {
      if (next < suspects.size() && suspects[next].row == row) {
        ++next;
      } else if (const std::optional<double> value = parse_number(cell(row), mark)) {
        for (Tally* to : {&blocks[next], &all})
          *to = {to->sum + *value, to->count + 1, to->terms + (*value != 0 ? 1 : 0)};
      }
    }
    for (size_t i = 0; i < suspects.size(); ++i) {
      const double value = parse_number(cell(suspects[i].row), mark).value_or(NAN);
      const Says says = suspects[i].says;
      // A row of totals may give the mean of some columns, but that proves nothing.
      if (says == Says::total && all.has_mean(value)) terms[i] = std::max(terms[i], 0);
      if (blocks[i].sums_to(value)) terms[i] = blocks[i].terms;
      if (says == Says::mean ? all.has_mean(value) : all.sums_to(value)) terms[i] = all.terms;
    }
  }
  for (size_t i = 0; i < suspects.size(); ++i) {
    Suspect& each = suspects[i];
    if (!is_open(each)) continue;
    each.adds_up = terms[i] >= 0;
    ++each.numbers;
    each.sums += terms[i] >= (each.says == Says::total ? 1 : each.says == Says::phrase ? 2 : 5) ? 1 : 0;
  }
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

void take_proven(Records& records, std::vector<Suspect> suspects, bool skips_doubtful,
                 std::vector<uint32_t>& lines) {
  std::vector<Record>& list = records.list;
  if (suspects.empty() || suspects.size() == list.size()) return;
  const size_t width = std::ranges::max(list, {}, &Record::width).width;
  for (size_t column = 0; column < width; ++column) add_up(records, column, suspects);
  const auto word = [&](const Suspect& each) { return records.cell(list[each.row], each.column); };
  // A word that comes again in a row that does not add up is a category.
  std::map<std::string_view, int> failures;
  for (const Suspect& each : suspects) failures[word(each)] += each.adds_up && each.numbers > 0 ? 0 : 1;

  for (const Suspect& each : suspects) {
    const bool named = each.says != Says::nothing;
    const bool adds_up =
        failures[word(each)] == 0 && (each.sums > 0 || each.says == Says::total || each.says == Says::mean);
    const bool misfit = !is_value(word(each)) && holds_values(records, each.column);
    const bool proven =
        (named && misfit) || (adds_up && each.sums > 0 &&
                              (each.says == Says::total || each.sums > 1 || misfit || word(each).empty()));
    const bool at_an_end = each.row == 0 || each.row + 3 >= list.size();
    if (!proven && !adds_up && !(each.says == Says::total && at_an_end && failures[word(each)] == 1))
      continue;
    if (!proven && !skips_doubtful) {
      throw InputError(
          fmt::format("ambiguous: line {}, with {}, may be a row of totals; give --totals skip if "
                      "it is, or --totals keep if it is data",
                      list[each.row].line, in_quotes(word(each))));
    }
    lines.push_back(list[each.row].line);
  }
  std::ranges::sort(lines);
  std::erase_if(list, [&](const Record& row) { return std::ranges::binary_search(lines, row.line); });
}

}  // namespace

std::vector<uint32_t> take_totals(Records& records, std::optional<TotalsRows> given,
                                  const std::set<std::string_view>& known) {
  if (given == TotalsRows::keep) return {};
  const std::vector<Record>& list = records.list;
  std::vector<Suspect> named;
  for (size_t row = 0; row < list.size(); ++row) {
    for (size_t column = 0; column < list[row].width; ++column) {
      const std::string_view cell = records.cell(list[row], column);
      const Says says = what_says(cell);
      if (says == Says::nothing || known.contains(cell)) continue;
      const auto has_it = [&](const Record& other) { return records.cell(other, column) == cell; };
      if (says == Says::mean && (row + 3 < list.size() || std::ranges::count_if(list, has_it) > 1)) continue;
      named.push_back({row, column, says});
      break;
    }
  }
  std::vector<uint32_t> lines;
  take_proven(records, std::move(named), given.has_value(), lines);
  // The last row may be totals in any language, or in none.
  if (!list.empty() && !known.contains(records.cell(list.back(), 0)))
    take_proven(records, {{list.size() - 1, 0, Says::nothing}}, given.has_value(), lines);
  return lines;
}

}  // namespace plumb
