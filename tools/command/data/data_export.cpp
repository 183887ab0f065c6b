#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "cli/text.h"
#include "commands.h"
#include "plumb/core/files.h"
#include "plumb/data/batches.h"
#include "plumb/models/workload_file.h"
#include "train/training_task.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;
void require_room_to_export(const std::string& path, const Dataset& part, const SampleFormat& format) {
  size_t row_bytes = format.input_type(1).bytes() + (format.has_target ? format.target_type(1).bytes() : 0);
  for (const InputFormat& other : format.other_inputs) row_bytes += other.type(1).bytes();
  // The tensors, and their copies in a file's order.
  const double bytes = 2 * static_cast<double>(part.size()) * static_cast<double>(row_bytes);
  const auto free = static_cast<double>(free_host_bytes());
  if (bytes <= free) return;
  throw InputError(fmt::format("{} cannot fit in memory as tensors: that takes {}, and {} is free", path,
                               byte_size(bytes), byte_size(free)));
}

TensorMap tensors_of(const std::shared_ptr<const Dataset>& part, const SampleFormat& format) {
  const Batch all = evaluation_batches(part, part->size())->get(0, 0);
  TensorMap tensors{{format.input_name, all.input}};
  if (all.target.defined()) tensors[format.target_name] = all.target;
  for (size_t other = 0; other < format.other_inputs.size(); ++other)
    tensors[format.other_inputs[other].name] = all.other_inputs.at(other);
  if (all.lengths.defined()) tensors["lengths"] = all.lengths;
  return tensors;
}

}  // namespace

void data_export(const ExportOptions& options) {
  const fs::path out = options.out;
  std::error_code error;
  if (options.data.synthetic()) throw InputError("--data synthetic has nothing to export; give a data set");
  if (fs::exists(out, error) && !(fs::is_directory(out, error) && fs::is_empty(out, error)))
    throw InputError(fmt::format("--out {} is not an empty folder; choose a new one", options.out));

  TrainOptions as_in_training;
  as_in_training.data = options.data;
  const TrainingTask task(load_workload(options.workload), as_in_training, {.threads = available_threads()});
  const Data& data = task.data();
  if (!data.test && !data.validation)
    throw InputError(options.data.path +
                     " has no test part, so a validation part must stand in; leave out --validation 0");
  const std::map<std::string, std::shared_ptr<const Dataset>> parts{
      {"train", data.train},
      {"validation", data.validation},
      {"test", data.test ? data.test : data.validation}};
  std::vector<std::string> notices = task.notices();
  if (!data.test)
    notices.push_back(options.data.path + " has no test part, so its validation part stands in");
  for (const auto& [name, part] : parts) {
    if (part) require_room_to_export(options.data.path, *part, data.format);
  }
  fs::create_directories(out, error);
  if (error) throw InputError(fmt::format("--out {}: cannot make it: {}", options.out, error.message()));
  for (const std::string& notice : notices) fmt::print(stderr, "{}\n", notice);

  for (const auto& [name, part] : parts) {
    if (!part) continue;
    const fs::path file = out / (name + ".safetensors");
    write_tensor_file(file, {tensors_of(part, data.format), task.metadata()});
    fmt::print("{} samples  wrote {}\n", with_commas(part->size()), file.string());
  }
  if (data.embedding.defined()) {
    const std::string name = embedding_name(task.workload()).value() + ".weight";
    write_tensor_file(out / "start.safetensors", {.tensors = {{name, data.embedding}}});
  }
  write_file(out / "workload.json", to_json(task.workload()));
  const nlohmann::ordered_json about{{"format_version", 1},
                                     {"fingerprint", data.fingerprint},
                                     {"classes", data.encoding.classes},
                                     {"notices", notices}};
  write_file(out / "data.json",
             about.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n");
}

}  // namespace plumb::cli
