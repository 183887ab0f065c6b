#include <csignal>
#include <cstdio>
#include <fmt/core.h>

#include "cli/devices.h"
#include "cli/text.h"
#include "commands.h"
#include "model/files_read.h"
#include "model/frozen_parts.h"
#include "model/memory_budget.h"
#include "plumb/models/build.h"
#include "plumb/models/imported.h"
#include "progress.h"
#include "train/data_loaders.h"
#include "train/resumption.h"
#include "train/training_task.h"

namespace plumb::cli {
namespace {

MemoryUse memory_use(const TrainOptions& options, const TrainingTask& task, const Team& team) {
  MemoryUse use = MemoryUse::synthetic(task.workload());
  use.checkpoints = options.saves();
  if (const Data& data = task.data(); data.train) {
    use.rows = std::min(use.rows, data.train->size());
    use.batches = 1 + (data.validation ? 1 : 0) + (data.test ? 1 : 0);
    use.evaluates = use.batches > 1;
    use.weight_copies = options.saves() && data.validation ? 1 : 0;
  }
  use.rows = std::min(use.rows, std::max<int64_t>(2, ceil_div(use.rows, team.size())));
  use.ranks = team.local_size();
  return use;
}

/// Each rank has read its own command line and its own copy of the files.
void require_one_run(const Team& team, const RunIdentity& identity, const TrainOptions& options,
                     int64_t total_steps) {
  if (!team.is_launched()) return;
  if (const std::string difference = identity.difference_from(team.broadcast(identity.text()));
      !difference.empty())
    throw InputError("it disagrees with rank 0, which has another run: " + difference);
  team.require_same("the steps to take", std::to_string(total_steps));
  team.require_same("--patience", options.patience ? std::to_string(*options.patience) : "none");
  team.require_same("--out", options.saves() ? "one" : "none");
}

void refuse_import_folder(const std::filesystem::path& out, const Workload& workload) {
  std::error_code absent;
  if (!workload.graph || !std::filesystem::equivalent(out, workload.graph->folder(), absent)) return;
  throw InputError(fmt::format(
      "--out {} holds the imported model, whose weights the run would replace; choose another folder",
      out.string()));
}

/// False, with nothing done, if the run starts afresh but has read its data in order to resume.
bool train_rank(const TrainOptions& options, const Team& team, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = shared.open_device();
  const Workload written = shared.workload(options.workload);
  if (options.out) refuse_import_folder(*options.out, written);
  std::optional<RunFolder> folder;
  if (options.out && team.leads()) {
    folder.emplace(*options.out, RunFolder::Permissions{options.resume, options.overwrite});
  } else if (options.saves() && team.leads()) {
    folder.emplace(written.name);
  }
  // The run goes on if what reads its messages does not.
  if (options.saves()) std::signal(SIGPIPE, SIG_IGN);
  // Reading the data may take minutes, which a model that is too large anyway need not wait for.
  require_room_for(*device, written, shared.precision);
  check_freeze(device, written, shared);

  TrainingTask task(written, options, {.threads = shared.threads, .ranks = team.local_size()});
  const Workload& workload = task.workload();
  const MemoryBudget budget(*device, workload, shared.precision, memory_use(options, task, team));
  const Layer model = task.build(options.seed);
  DataLoaders loaders(task, options.seed, evaluation_step(device, workload, model, shared.precision), device,
                      team);
  const int64_t total_steps = options.length().total_steps(loaders.train());
  TrainingStep training = training_step(device, workload, model, total_steps, shared.precision);
  budget.check(training);

  const RunIdentity identity{.workload = workload,
                             .data = options.data.synthetic() ? options.data.path : task.data().fingerprint,
                             .training_samples = task.data().train ? task.data().train->size() : 0,
                             .seed = options.seed,
                             .precision = shared.precision,
                             .start_weights = task.start_digest()};
  require_one_run(team, identity, options, total_steps);
  TrainingRun run(options,
                  {.team = team,
                   .step = training,
                   .epoch_steps = loaders.train().count(),
                   .total_steps = total_steps,
                   .score = [&](EpochRecord& epoch) { loaders.score(epoch); },
                   .folder = folder ? &*folder : nullptr,
                   .identity = identity.text(),
                   .metadata = task.metadata()},
                  {.setting = Setting::of(shared, *device),
                   .workload = workload,
                   .data = options.data.path,
                   .batch_size = workload.batch,
                   .seed = options.seed,
                   .last_value_rmse = last_value_rmse(task.data(), workload.batch)});
  std::vector<std::string> notices = task.notices();
  const bool resumed = options.resume && folder && resume(run, *folder, identity, options.overwrite, notices);
  if (options.resume && options.overwrite && team.any(folder && !resumed && task.reads_as_before())) {
    if (folder) try_print(stderr, "{}\n", notices.back());
    return false;
  }
  run.follow_rank_0();
  DataParallel ranks(team, training, options.job.parallel);

  // A batch that the model cannot train on is bad input too, so find out before anything is made or printed.
  loaders.place({device, room_for(ranks.plan(loaders.train()))});
  if (folder) {
    folder->prepare(resumed, files_read(written, {options.workload, options.weights.value_or(""),
                                                  options.data.path, options.data.word_vectors}));
    if (!options.out) notices.push_back(fmt::format("the run is saved in {}", folder->path().string()));
  }

  if (&loaders.train().get(0, 0).input.storage()->memory() != device->memory().get())
    notices.emplace_back("the data set does not stay on the device, so its batches are sent from the host");
  if (team.leads()) {
    try_print(stderr, "{}: {} parameters, {} samples in batches of {}, seed {}\n{}\n{}", workload.name,
              with_commas(summarize(workload).parameters), with_commas(loaders.train().samples()),
              workload.batch, options.seed, device->description_in(shared.precision),
              describe_job(team, options.job, shared, options.saves()));
    for (const std::string& notice : notices) try_print(stderr, "{}\n", notice);
  }
  print_notices(*device);
  run.complete(ranks, loaders.train());
  return true;
}

}  // namespace

void train(const TrainOptions& options, const SharedOptions& shared) {
  TrainOptions afresh = options;
  afresh.resume = false;
  run_job(options.job, shared, [&](const Team& team, const SharedOptions& own) {
    if (!train_rank(options, team, own)) train_rank(afresh, team, own);
  });
}

}  // namespace plumb::cli
