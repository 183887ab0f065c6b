#pragma once

#include "table/table.h"

// What load_csv() makes of a table, by what the workload takes. Each fills `data`, to whose notices `table`
// adds.

namespace plumb {

void read_series(const Table& table, const DataOptions& options, Data& data);
void read_plain_table(const Table& table, const DataOptions& options, Data& data);
void read_table_of_texts(const Table& table, const DataOptions& options, Data& data);

}  // namespace plumb
