#pragma once

#include <set>

#include "plumb/data/table_options.h"
#include "table/records.h"

// Finds the table among a CSV file's records, between what people put above and below it.

namespace plumb {

/// A number or a date.
bool is_value(std::string_view cell);

struct TableStart {
  /// Of the header, or of the first row if there is none.
  size_t record = 0;
  bool has_header = true;
};

/// There must be records. Throws InputError, which does not name the file, if it is ambiguous.
TableStart find_start(const Records& records, const TableOptions& options);

/// Whether the last record is a remark under a table of that width.
bool ends_with_note(const Records& records, size_t columns);

/// Removes the rows that sum up others, and returns their lines. A row with one of the `known` words is data.
/// Throws InputError, which does not name the file, if one may be either.
std::vector<uint32_t> take_totals(Records& records, std::optional<TotalsRows> given,
                                  const std::set<std::string_view>& known);

}  // namespace plumb
