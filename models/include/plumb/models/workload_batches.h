#pragma once

#include <filesystem>

#include "plumb/data/batches.h"
#include "plumb/layers/module.h"
#include "plumb/models/workload.h"

// Batches for a workload.

namespace plumb {

/// Reads the inputs, the target (optional in Mode::eval) and the optional `lengths`. They go by the format's
/// names, or by `input` and `target`. Throws InputError, naming the file and the tensor, for any other
/// tensor, a wrong shape or type, or a token, label or length out of range.
Batch read_batch_file(const std::filesystem::path& path, const SampleFormat& format, Mode mode);

/// For planning: its values are not set.
Batch empty_batch(const SampleFormat& format, int64_t rows,
                  const std::shared_ptr<Memory>& memory = host_memory());

/// synthetic_batches() of the workload's format and batch size. An imported model, whose inputs may have
/// rules of their own, gets the rows of its example batch instead, over and over.
std::unique_ptr<Batches> synthetic_batches(const Workload& workload, uint64_t seed,
                                           const std::shared_ptr<Device>& device = nullptr);

/// Throws InputError if the workload is imported, and does not take the rows of the first or the last batch.
/// `part` is such as "training".
void require_rows(const Workload& workload, Batches& batches, std::string_view part);

}  // namespace plumb
