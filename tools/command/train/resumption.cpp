#include "train/resumption.h"

#include <fmt/core.h>

#include "model/memory_budget.h"

namespace plumb::cli {
namespace {

/// Why the run that was saved cannot go on as this one, or nothing if it can.
std::string obstacle(const Checkpoint& saved, const RunIdentity& identity, int64_t total_steps) {
  const std::string saved_identity = TrainingRun::identity_in(saved);
  if (const std::string difference = identity.difference_from(saved_identity); !difference.empty()) {
    const std::string saved_data = RunIdentity::data_in(saved_identity);
    return "it is of another run: " + difference +
           (saved_data.empty() || saved_data == identity.data
                ? ""
                : " (if the data is the same, repeat the options that it was read with, such as --tokens)");
  }
  if (saved.progress.step > total_steps)
    return fmt::format("it is at step {}, past the {} asked for", saved.progress.step, total_steps);
  const Schedule& schedule = identity.workload.update.schedule;
  const bool follows_length = schedule.total_steps == 0 &&
                              (schedule.kind == Schedule::cosine || schedule.kind == Schedule::one_cycle);
  if (follows_length && saved.progress.total_steps != total_steps) {
    return fmt::format("its schedule was laid out for {} steps, not {}", saved.progress.total_steps,
                       total_steps);
  }
  return {};
}

Checkpoint read_checkpoint_of(const RunIdentity& identity, int64_t total_steps, const std::string& path) {
  Checkpoint saved = read_checkpoint(path);
  const std::string cause = obstacle(saved, identity, total_steps);
  if (!cause.empty()) throw InputError(fmt::format("{}: {}", path, cause));
  return saved;
}

}  // namespace

bool resume(TrainingRun& run, const RunFolder& folder, const RunIdentity& identity, bool overwrite,
            std::vector<std::string>& notices) {
  if (!folder.has_checkpoint()) {
    notices.push_back(fmt::format("{} has no checkpoint, so the run starts afresh", folder.path().string()));
    return false;
  }
  const std::string path = folder.checkpoint_path().string();
  require_room_for(path);
  Checkpoint saved;
  try {
    saved = read_checkpoint_of(identity, run.total_steps(), path);
  } catch (const InputError& error) {
    if (!overwrite) {
      throw InputError(fmt::format(
          "cannot resume from {}; choose another --out, or add --overwrite to start again", error.what()));
    }
    notices.push_back(fmt::format("the run starts afresh, since it cannot resume from {}", error.what()));
    return false;
  }
  try {
    run.resume(saved);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot resume from {}: {}", path, error.what()));
  }
  notices.push_back(fmt::format("resuming at step {} of {}", saved.progress.step, run.total_steps()));
  if (saved.device != run.device().description() && saved.progress.step < run.total_steps()) {
    notices.push_back(fmt::format(
        "it was saved on {}, so the last bits may differ from a run that stayed there", saved.device));
  }
  return true;
}

}  // namespace plumb::cli
