#include "train/training_run.h"

#include <cstdio>
#include <fmt/core.h>

#include "progress.h"
#include "train/interruption.h"
#include "train/run_identity.h"

namespace plumb::cli {
namespace {

constexpr const char* record_key = "record";

std::string text_in(const Checkpoint& checkpoint, const char* key) {
  const Metadata& texts = checkpoint.extra.metadata;
  return texts.contains(key) ? texts.at(key) : "";
}

}  // namespace

std::string TrainingRun::identity_in(const Checkpoint& checkpoint) {
  return text_in(checkpoint, RunIdentity::key);
}

TrainingRun::TrainingRun(const TrainOptions& options, Parts parts, TrainingRecord record)
    : options_(options),
      parts_(std::move(parts)),
      record_(std::move(record)),
      setting_(record_.setting),
      progress_{.total_steps = parts_.total_steps},
      epochs_(ceil_div(progress_.total_steps, parts_.epoch_steps)),
      timer_(options.checkpoint_seconds) {
  record_.workload.update = update_options(record_.workload, parts_.total_steps);
}

void TrainingRun::resume(const Checkpoint& checkpoint) {
  checkpoint.restore(parts_.step);
  restore_figures(record_, text_in(checkpoint, record_key));
  progress_ = checkpoint.progress;
  progress_.total_steps = total_steps();
  if (!record_.history.best) return;
  for (const auto& [name, own] : parts_.step.model().state_dict()) {
    const auto saved = checkpoint.extra.tensors.find(name);
    if (saved == checkpoint.extra.tensors.end() || saved->second.shape() != own.shape())
      throw InputError(fmt::format("its best weights have no \"{}\" of {}", name, own.shape().text()));
    // A file's 16-bit values are read as float32.
    best_weights_[name] =
        saved->second.dtype() == own.dtype() ? saved->second : saved->second.to(own.dtype());
  }
}

void TrainingRun::follow_rank_0() {
  const Team& team = parts_.team;
  if (!team.is_launched()) return;
  progress_ = team.gather(progress_)[0];
  const std::string figures = team.broadcast(figures_to_save(record_));
  if (!team.leads()) restore_figures(record_, figures);
}

bool TrainingRun::is_at_end_of_epoch() const {
  return progress_.step == progress_.total_steps ||
         (progress_.step > 0 && progress_.step % parts_.epoch_steps == 0);
}

bool TrainingRun::is_scored() const {
  return !record_.history.rows.empty() && record_.history.rows.back().steps == progress_.step;
}

bool TrainingRun::has_stalled() const {
  return options_.patience && record_.history.epochs_without_improvement() >= *options_.patience;
}

bool TrainingRun::is_finished() const {
  return is_at_end_of_epoch() && is_scored() && (progress_.step == progress_.total_steps || has_stalled());
}

void TrainingRun::complete(DataParallel& ranks, Batches& batches) {
  const Team& team = parts_.team;
  if (team.is_launched()) record_.ranks = &ranks;
  if (options_.saves()) defer_interruptions();
  if (is_finished()) {
    if (team.leads()) try_print(stderr, "this run had already finished\n");
    print_epoch();
  } else {
    record_.setting = setting_;
    train(ranks, batches);
  }
  if (is_finished()) return conclude();

  if (team.leads()) {
    try_print(stderr, "plumb: interrupted at step {}; the same command with {}--resume goes on from {}\n",
              progress_.step, options_.out ? "" : fmt::format("--out {} ", parts_.folder->path().string()),
              parts_.folder->checkpoint_path().string());
  }
  // It also holds the other ranks until the save is done: the end of one would end them all.
  spread_interruption(team);
  end_as_interrupted();
}

void TrainingRun::train(DataParallel& ranks, Batches& batches) {
  ProgressDisplay display(epochs_);
  // Decided before a save, so that a signal which comes after it cannot stop the run unsaved.
  bool stopping = false;
  const auto settle = [&] {
    const bool was_scored = is_at_end_of_epoch() && !is_scored() && score_epoch();
    stopping = was_interrupted() || is_finished();
    if (parts_.folder != nullptr && (stopping || timer_.is_due(was_scored))) save();
    // Synthetic epochs are a few steps each: too many to print.
    if (!was_scored || (options_.data.synthetic() && !is_finished())) return;
    display.clear();
    print_epoch();
  };
  // A run that was interrupted while it scored has that still to do.
  if (is_at_end_of_epoch() && !is_scored()) settle();
  if (parts_.team.any(stopping)) return;

  double mark = steady_seconds();
  FitOptions fitting = options_.length();
  fitting.start = progress_;
  fitting.report_seconds = std::min(fitting.report_seconds, options_.checkpoint_seconds);
  fitting.should_stop = [&] { return stopping; };
  fitting.on_progress = [&](const Progress& now) {
    if (now.epoch != progress_.epoch) record_.epoch_seconds = 0;
    progress_ = now;
    record_.add_training(steady_seconds() - mark);
    if (parts_.team.leads() && !was_interrupted()) display.show(now, record_.train_seconds);
    settle();
    mark = steady_seconds();
  };
  fit(ranks, batches, fitting);
  // Another rank was interrupted, and this one was not.
  if (parts_.folder != nullptr && saved_step_ != progress_.step) save();
}

bool TrainingRun::score_epoch() {
  const double start = steady_seconds();
  EpochRecord epoch{.epoch = progress_.epoch,
                    .whole = progress_.step % parts_.epoch_steps == 0,
                    .steps = progress_.step,
                    .skipped_steps = progress_.skipped_steps,
                    .train_seconds = record_.epoch_seconds,
                    .train_loss = progress_.loss};
  parts_.score(epoch);
  if (spread_interruption(parts_.team)) return false;
  // Whatever the options, so that --keep-best can still be added when the run is resumed.
  if (record_.history.add(epoch) && parts_.folder != nullptr) {
    for (const auto& [name, tensor] : parts_.step.model().state_dict()) best_weights_[name] = tensor.clone();
  }
  record_.seconds += steady_seconds() - start;
  return true;
}

void TrainingRun::save() {
  const double start = steady_seconds();
  Checkpoint checkpoint = Checkpoint::of(parts_.step, progress_);
  checkpoint.extra = {best_weights_, parts_.metadata};
  checkpoint.extra.metadata[RunIdentity::key] = parts_.identity;
  checkpoint.extra.metadata[record_key] = figures_to_save(record_);
  parts_.folder->save(checkpoint, record_);
  saved_step_ = progress_.step;
  timer_.count_save(start);
}

void TrainingRun::print_epoch() const {
  const EpochRecord& epoch = record_.history.rows.back();
  std::string line =
      fmt::format("epoch {}/{}  train loss {}  ", epoch.epoch, epochs_, loss_text(progress_.loss));
  if (epoch.validation.loss) line += epoch.validation.text("validation") + "  ";
  if (epoch.test.loss) line += epoch.test.text("test") + "  ";
  try_print(stdout, "{}{:.1f} s\n", line, epoch.train_seconds);
  std::fflush(stdout);
}

void TrainingRun::conclude() {
  const History& history = record_.history;
  const EpochRecord& last = history.rows.back();
  const bool takes_best = options_.keeps_best() && history.best && !history.is_improved_by(last);
  record_.kept = takes_best ? *history.best : last;
  record_.samples = progress_.samples;
  record_.stopped_early = progress_.step < progress_.total_steps;

  if (record_.stopped_early) {
    const int64_t idle = history.epochs_without_improvement();
    try_print(stdout, "stopped early: the validation loss has not improved for {} epoch{}\n", idle,
              idle == 1 ? "" : "s");
  }
  if (options_.keeps_best()) {
    try_print(stdout, "best epoch {}  {}{}\n", record_.kept.epoch, record_.kept.validation.text("validation"),
              record_.kept.test.loss ? "  " + record_.kept.test.text("test") : "");
  }
  if (record_.last_value_rmse)
    try_print(stdout, "{}\n", beside_last_value(record_.kept.test, *record_.last_value_rmse));
  if (parts_.step.precision() == Precision::mixed_fp16) {
    try_print(stdout, "loss scaling skipped {} of {} steps, and ended at a scale of {}\n",
              progress_.skipped_steps, progress_.step, parts_.step.optimizer().loss_scale().scale);
  }
  if (parts_.folder == nullptr) return;
  parts_.folder->finish({takes_best ? best_weights_ : parts_.step.model().state_dict(), parts_.metadata},
                        record_);
}

}  // namespace plumb::cli
