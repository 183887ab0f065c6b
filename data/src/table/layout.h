#pragma once

#include "plumb/data/table_options.h"
#include "table/records.h"

// Finds the table among a CSV file's records, between what people put above and below it.

namespace plumb {

struct TableStart {
  /// Of the header, or of the first row if there is none.
  size_t record = 0;
  bool has_header = true;
};

/// There must be records. Throws InputError, which does not name the file, if it is ambiguous.
TableStart find_start(const Records& records, const TableOptions& options);

/// Whether the last record is a remark under a table of that width.
bool ends_with_note(const Records& records, size_t columns);

/// Whether the last record sums up the others, by its first word or by its numbers.
bool ends_with_totals(const Records& records);

}  // namespace plumb
