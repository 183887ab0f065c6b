#pragma once

#include "commands.h"
#include "train/run_folder.h"
#include "train/save_timer.h"

namespace plumb::cli {

/// Trains and scores epoch by epoch, keeps the history and the best weights, and saves all of it as it goes.
class TrainingRun {
 public:
  struct Parts {
    const Team& team;
    TrainingStep& step;
    int64_t epoch_steps;
    int64_t total_steps;
    /// Fills in the validation and test scores. It may stop short once was_interrupted().
    std::function<void(EpochRecord&)> score;
    /// Null if this rank is to write nothing.
    RunFolder* folder;
    /// What goes into the checkpoint and the weights file beside the tensors.
    std::string identity;
    Metadata metadata;
  };

  /// The RunIdentity::text() of a checkpoint that one of these wrote.
  static std::string identity_in(const Checkpoint& checkpoint);

  TrainingRun(const TrainOptions& options, Parts parts, TrainingRecord record);

  int64_t total_steps() const { return parts_.total_steps; }
  const Device& device() const { return parts_.step.device(); }

  /// Call it before the step is planned.
  void resume(const Checkpoint& checkpoint);
  /// After rank 0 has resumed, if it does: brings the other ranks to its place in the run.
  void follow_rank_0();
  /// To the end, or until the patience runs out, and then writes the results. If it is interrupted
  /// first, it saves a checkpoint and ends the process.
  void complete(DataParallel& ranks, Batches& batches);

 private:
  bool is_at_end_of_epoch() const;
  bool is_scored() const;
  bool has_stalled() const;
  bool is_finished() const;

  void train(DataParallel& ranks, Batches& batches);
  /// Returns false if it was interrupted.
  bool score_epoch();
  void save();
  void print_epoch() const;
  void conclude();

  const TrainOptions& options_;
  Parts parts_;
  TrainingRecord record_;
  /// Of this process. A finished run keeps the one that it ran in.
  Setting setting_;
  Progress progress_;
  int64_t epochs_;
  TensorMap best_weights_;
  SaveTimer timer_;
  std::optional<int64_t> saved_step_;
};

}  // namespace plumb::cli
