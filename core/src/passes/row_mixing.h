#pragma once

#include <map>
#include <set>

#include "plumb/core/graph.h"

namespace plumb {

/// Where a forward pass mixes the rows of its batch. The maps go by the id of a node's first output.
struct RowMixing {
  /// `own` is a pruned forward pass on `rows` rows, whose output is the loss, and `longer` is the same on one
  /// row more: what differs between the two is what follows the rows. Throws InputError if the rows are
  /// mixed in any way but by a sum.
  static RowMixing of(const Graph& own, const Graph& longer, int64_t rows);

  /// The sums and means over the rows, each with the power of the rows that it grows as: 1 or 0.
  std::map<int, int> totals;
  /// Of those, the cross-entropies that divide by the weight of their labels, which differs from row to row.
  std::set<int> means_by_labels;
  /// The constants that follow the rows, such as a mean's divisor, each with its power: 1 or -1.
  std::map<int, int> constants;
  /// The results whose shape is the same for any number of rows.
  std::set<int> without_rows;
  /// Whether the loss is a mean over the rows, and nothing else reads a total. The ranks' losses then only
  /// need averaging.
  bool is_mean = true;
};

/// The InputError for a model that ranks cannot share.
[[noreturn]] void refuse_to_share(const std::string& cause);

}  // namespace plumb
