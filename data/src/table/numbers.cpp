#include "table/numbers.h"

#include <array>
#include <charconv>
#include <cmath>

#include "text/strings.h"

namespace plumb {
namespace {

/// Sums of squares of smaller numbers stay finite.
constexpr double max_magnitude = 1e100;
constexpr std::array<std::string_view, 5> currencies{"$", "€", "£", "¥", "₹"};

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !(std::abs(value) < max_magnitude))
    return std::nullopt;
  return value;
}

/// Removes the whole part of a number, and returns its digits, or nothing if they are wrongly grouped.
std::optional<std::string> take_whole_part(std::string_view& text, DecimalMark mark) {
  std::string digits(take_while(text, is_digit));
  for (const std::string_view separator :
       {mark == DecimalMark::point ? "," : ".", " ", "\u00A0", "\u202F", "'", "’"}) {
    if (!text.starts_with(separator)) continue;
    if (digits.empty() || digits.size() > 3 || digits[0] == '0') return std::nullopt;
    while (take_start(text, separator)) {
      const std::string_view group = take_while(text, is_digit);
      // India groups by two, but for the last three.
      const bool indian = separator == "," && group.size() == 2 && text.starts_with(separator);
      if (group.size() != 3 && !indian) return std::nullopt;
      digits += group;
    }
    break;
  }
  return digits;
}

bool take_minus(std::string_view& text) { return take_start(text, "-") || take_start(text, "−"); }

}  // namespace

bool is_missing(std::string_view cell) {
  return cell.empty() || (cell.size() <= 4 && !is_digit(cell.back()) &&
                          is_any_of(cell, {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?"}));
}

std::optional<double> parse_number(std::string_view cell, DecimalMark mark) {
  if (cell.empty() || is_letter(cell[0])) return std::nullopt;
  if (mark == DecimalMark::point) {
    if (const std::optional<double> plain = parse_plain(cell)) return plain;
  }
  const bool bracketed = take_start(cell, "(");
  if (bracketed && !take_end(cell, ")")) return std::nullopt;
  bool negative = bracketed || take_minus(cell);
  if (!negative) take_start(cell, "+");
  const bool percent = take_end(cell, "%");
  for (const std::string_view sign : currencies) {
    if (take_start(cell, sign) || take_end(cell, sign)) break;
  }
  take_end(cell, "\u202F");
  cell = trim(cell);
  negative = negative || take_minus(cell);

  std::optional<std::string> plain = take_whole_part(cell, mark);
  if (!plain) return std::nullopt;
  if (take_start(cell, mark == DecimalMark::point ? "." : ","))
    plain->append(".").append(take_while(cell, is_digit));
  if (!cell.empty() && to_lower(cell[0]) != 'e') return std::nullopt;
  // As an exponent, so that 7% has the bits of 0.07.
  const std::optional<double> value = parse_plain(plain->append(cell).append(percent ? "e-2" : ""));
  return value && negative ? -*value : value;
}

bool is_number(std::string_view cell) {
  return parse_number(cell, DecimalMark::point) || parse_number(cell, DecimalMark::comma);
}

std::string_view currency_of(std::string_view cell) {
  if (std::ranges::all_of(cell, [](unsigned char c) { return c > '$' && c < 0x80; })) return "";
  const auto* found = std::ranges::find_if(
      currencies, [&](std::string_view sign) { return cell.find(sign) != std::string_view::npos; });
  return found == currencies.end() ? "" : *found;
}

}  // namespace plumb
