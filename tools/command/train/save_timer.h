#pragma once

#include "plumb/bench/timing.h"

namespace plumb::cli {

/// When a checkpoint is due.
class SaveTimer {
 public:
  explicit SaveTimer(double interval_seconds) : interval_(interval_seconds) {}

  bool is_due(bool epoch_ended) const;
  /// For a save that began at `start` and has just ended.
  void count_save(double start);

 private:
  double interval_;
  double began_ = steady_seconds();
  double last_saved_ = began_;
  double spent_ = 0;
};

}  // namespace plumb::cli
