#include "train/save_timer.h"

namespace plumb::cli {

bool SaveTimer::is_due(bool epoch_ended) const {
  // Epochs of a few tiny steps would otherwise spend their time waiting for the disk.
  constexpr double short_epoch_seconds = 1;
  constexpr double free_seconds = 0.25;
  constexpr double share_of_run = 0.05;
  const double now = steady_seconds();
  if (now - last_saved_ >= interval_) return true;
  return epoch_ended &&
         (now - last_saved_ >= short_epoch_seconds || spent_ < free_seconds + share_of_run * (now - began_));
}

void SaveTimer::count_save(double start) {
  last_saved_ = steady_seconds();
  spent_ += last_saved_ - start;
}

}  // namespace plumb::cli
