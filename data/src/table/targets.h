#pragma once

#include <span>

#include "table/table.h"

namespace plumb {

/// The column that --target or the saved weights name, or else the one with a name such as "label".
/// Throws InputError if that name may as well be a feature's. The `taken` columns are neither.
std::optional<int64_t> find_target(const Table& table, const std::vector<int64_t>& taken = {});

/// Throws the InputError that asks for --target.
[[noreturn]] void ask_for_target(const Table& table);

/// The rows that are samples: those with a target, or all rows of a test file that has no targets.
struct SampleRows {
  std::vector<int64_t> rows;
  bool labelled = true;
};
SampleRows find_samples(const Table& table, std::optional<int64_t> target);

/// A label for each of `rows`. If `classes` is empty it gets the column's values, in order.
std::vector<int64_t> read_labels(const Table& table, int64_t column, std::span<const int64_t> rows,
                                 std::vector<std::string>& classes);

}  // namespace plumb
