#pragma once

#include <optional>
#include <string_view>

#include "plumb/data/table_options.h"

namespace plumb {

/// An empty cell, or one that says NA, NaN, null or the like.
bool is_missing(std::string_view cell);

/// A number as a spreadsheet shows it, with any thousands separators and currency sign. 5% is 0.05.
std::optional<double> parse_number(std::string_view cell, DecimalMark mark);

/// With either mark.
bool is_number(std::string_view cell);

/// The sign, or nothing.
std::string_view currency_of(std::string_view cell);

}  // namespace plumb
