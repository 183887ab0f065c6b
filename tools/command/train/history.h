#pragma once

#include <optional>
#include <vector>

#include "eval/scores.h"

namespace plumb::cli {

struct EpochRecord {
  /// Counted from 1.
  int64_t epoch = 0;
  /// Whether it ran to its end. A run of --steps may stop short.
  bool whole = true;
  /// Since the run began.
  int64_t steps = 0;
  int64_t skipped_steps = 0;
  /// Of this epoch's training alone.
  double train_seconds = 0;
  std::optional<double> train_loss{};
  Scores validation{};
  Scores test{};
};

/// The epochs of a run so far, in bounded memory.
struct History {
  static constexpr size_t max_rows = 1000;

  /// Takes the place of a last epoch that was not whole. Returns whether it is the new `best`.
  bool add(const EpochRecord& epoch);
  /// Whether its validation loss is lower than that of every whole epoch so far.
  bool is_improved_by(const EpochRecord& epoch) const;
  /// The whole epochs that have followed the best one.
  int64_t epochs_without_improvement() const;

  /// Every `stride`-th epoch, and the last. The stride doubles whenever there would be more than max_rows.
  std::vector<EpochRecord> rows{};
  int64_t stride = 1;
  /// Only whole epochs count, so that a run which is made longer ends as one that was that long at once.
  std::optional<EpochRecord> best{};
};

}  // namespace plumb::cli
