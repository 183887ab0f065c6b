#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "plumb/data/batches.h"

namespace plumb {

/// Gathers batches from a whole set on the host, in an order that it is given. Every epoch is the same.
class OrderedBatches final : public Batches {
 public:
  /// Starts in the set's own order, with a last batch that may be short.
  OrderedBatches(Batch set, int64_t rows);

  /// The file has `order`, the samples' places in the set, and `sizes`, the rows of each batch.
  void read_order(const std::filesystem::path& path);

  int64_t count() const override { return std::ssize(starts_) - 1; }
  int64_t samples() const override { return std::ssize(order_); }
  const Batch& get(int64_t epoch, int64_t index) override;

  /// The latest batch of each number of rows.
  const std::map<int64_t, Batch>& shapes_seen() const { return by_rows_; }

 private:
  Batch set_;
  std::vector<int64_t> order_;
  /// Where each batch starts in the order, and then where the last one ends.
  std::vector<int64_t> starts_;
  std::map<int64_t, Batch> by_rows_;
};

}  // namespace plumb
