#include "train/history.h"

#include <cmath>

namespace plumb::cli {

bool History::add(const EpochRecord& epoch) {
  if (!rows.empty() && (!rows.back().whole || rows.back().epoch % stride != 0)) rows.pop_back();
  if (rows.size() >= max_rows) {
    stride *= 2;
    std::erase_if(rows, [&](const EpochRecord& row) { return row.epoch % stride != 0; });
  }
  rows.push_back(epoch);
  if (!epoch.whole || !is_improved_by(epoch)) return false;
  best = epoch;
  return true;
}

bool History::is_improved_by(const EpochRecord& epoch) const {
  const std::optional<double> loss = epoch.validation.loss;
  return loss && std::isfinite(*loss) && (!best || loss < best->validation.loss);
}

int64_t History::epochs_without_improvement() const {
  if (rows.empty()) return 0;
  return rows.back().epoch - (rows.back().whole ? 0 : 1) - (best ? best->epoch : 0);
}

}  // namespace plumb::cli
