#pragma once

#include <filesystem>

#include "plumb/core/files.h"
#include "plumb/data/batches.h"

namespace plumb::cli {

/// Appends a CSV table with a row for each test sample. `batches` are those samples, on the host, and
/// `outputs` are the model's for them.
void write_predictions(const AppendBytes& append, const Data& data, Batches& batches, const Tensor& outputs);

/// Whether the file starts as write_predictions() starts one.
bool holds_predictions(const std::filesystem::path& file);

}  // namespace plumb::cli
