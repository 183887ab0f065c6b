#pragma once

#include "table/table.h"

// What load_csv() makes of a table, by what the workload takes. `data` has what was saved, and each fills it.

namespace plumb {

/// It returns the columns of times.
std::vector<int64_t> read_series(const Table& table, Data& data);
void read_plain_table(const Table& table, Data& data);
void read_table_of_texts(const Table& table, Data& data);

}  // namespace plumb
