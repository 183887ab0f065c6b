#pragma once

#include <filesystem>
#include <vector>

#include "plumb/models/imported.h"

namespace plumb::cli {

/// What a command must not write over: the files that its options name, and the workload's own.
inline std::vector<std::filesystem::path> files_read(const Workload& workload,
                                                     std::vector<std::filesystem::path> named) {
  if (const auto& model = workload.graph) {
    named.insert(named.end(), {model->path, model->weights_path(), model->constants_path(),
                               model->batch_path(), workload.texts.tokenizer});
  }
  return named;
}

}  // namespace plumb::cli
