#include "train/run_folder.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>
#include <utility>

#include "cli/outputs.h"
#include "plumb/core/files.h"
#include "progress.h"
#include "train/curves.h"
#include "train/rank_times.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* model_file = "model.safetensors";
constexpr const char* result_file = "result.json";
constexpr const char* checkpoint_file = "checkpoint.safetensors";
constexpr const char* metrics_file = "metrics.csv";
constexpr const char* curves_file = "curves.svg";
constexpr const char* rank_times_file = "ranks.csv";
constexpr const char* rank_curves_file = "ranks.svg";
constexpr std::array run_files{model_file,  result_file,     checkpoint_file, metrics_file,
                               curves_file, rank_times_file, rank_curves_file};

/// Making it is what claims it, so runs that start together get a folder each.
fs::path make_new_folder(std::string name) {
  constexpr size_t longest_name = 60;
  name.resize(std::min(name.size(), longest_name));
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, '-');
  const fs::path runs = "runs";
  std::error_code error;
  fs::create_directories(runs, error);
  for (int number = 1; !error; ++number) {
    fs::path path = runs / fmt::format("{}-{}", name, number);
    if (fs::create_directory(path, error)) return path;
    if (error == std::errc::file_exists) error.clear();
  }
  throw InputError(
      fmt::format("cannot make a folder for the weights in runs/: {}; name one with --out", error.message()));
}

}  // namespace

RunFolder::RunFolder(fs::path path, Permissions permissions)
    : path_(std::move(path)), permissions_(permissions) {
  lock();
  refuse_other_run(permissions_.resume);
}

RunFolder::~RunFolder() {
  if (locked_folder_ >= 0) close(locked_folder_);
}

fs::path RunFolder::checkpoint_in(const fs::path& folder) { return folder / checkpoint_file; }

bool RunFolder::has_checkpoint() const { return locked_folder_ >= 0 && holds(checkpoint_file); }

bool RunFolder::holds(const char* name) const {
  std::error_code unreadable;
  return fs::exists(path_ / name, unreadable);
}

/// The lock is on the folder itself, so it leaves no file, and it ends with the process however that ends.
void RunFolder::lock() {
  locked_folder_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (locked_folder_ >= 0 && flock(locked_folder_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(fmt::format(
        "--out {} is in use by another `plumb train`; stop that, or choose another folder", path_.string()));
  }
}

void RunFolder::refuse_other_run(bool may_resume) const {
  if (permissions_.overwrite || (may_resume && has_checkpoint())) return;
  for (const char* name : run_files) {
    if (!holds(name)) continue;
    throw InputError(fmt::format(
        "--out {} already holds a run ({}){} choose another folder, or add --overwrite", path_.string(), name,
        has_checkpoint() ? "; add --resume to go on with it," : ", and no checkpoint to resume;"));
  }
}

void RunFolder::prepare(bool resumed, const std::vector<fs::path>& inputs) {
  if (new_run_of_) path_ = make_new_folder(*new_run_of_);
  if (locked_folder_ < 0) {
    std::error_code error;
    fs::create_directories(path_, error);
    if (error)
      throw InputError(fmt::format("--out {}: cannot make this folder: {}", path_.string(), error.message()));
    // Another process may have made it, or even finished, while this one read its data.
    lock();
    refuse_other_run(/*may_resume=*/false);
  }
  clear_leftovers();
  for (const char* name : run_files) check_output("--out", path_ / name, inputs);
  holds_other_run_ = !resumed;
}

/// write_file() writes to NAME.PID.tmp.
void RunFolder::clear_leftovers() const {
  std::error_code kept;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, kept)) {
    for (const char* name : run_files) {
      if (fnmatch(fmt::format("{}.+([0-9]).tmp", name).c_str(), entry.path().filename().c_str(),
                  FNM_EXTMATCH) == 0)
        fs::remove(entry.path(), kept);
    }
  }
}

void RunFolder::save(const Checkpoint& checkpoint, const TrainingRecord& record) {
  write_checkpoint(checkpoint_path(), checkpoint);
  // Only now, so that a run which never gets this far costs the earlier one nothing.
  if (std::exchange(holds_other_run_, false)) {
    for (const char* name : {result_file, model_file, rank_times_file, rank_curves_file})
      fs::remove(path_ / name);
  }
  write_metrics(record);
}

void RunFolder::write_metrics(const TrainingRecord& record) const {
  write_file(path_ / metrics_file, to_csv(record.history));
  write_file(path_ / curves_file, learning_curves(record));
  if (record.ranks == nullptr || record.ranks->timeline().windows().empty()) return;
  write_file(path_ / rank_times_file, to_csv(record.ranks->timeline()));
  write_file(path_ / rank_curves_file, rank_curves(record.ranks->timeline(), record.workload.name));
}

void RunFolder::finish(const TensorFile& weights, const TrainingRecord& record) const {
  write_metrics(record);
  write_tensor_file(path_ / model_file, weights);
  try {
    write_file(path_ / result_file, to_json(record));
  } catch (const Error&) {
    // The figures of a shorter run must not pass for those of the new weights.
    fs::remove(path_ / result_file);
    throw;
  }
  try_print(stdout, "wrote {} and {}\n", (path_ / model_file).string(), (path_ / result_file).string());
}

}  // namespace plumb::cli
