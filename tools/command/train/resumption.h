#pragma once

#include "train/run_identity.h"
#include "train/training_run.h"

namespace plumb::cli {

/// Brings `run` to where the folder's checkpoint left off, and returns whether it did. With no checkpoint the
/// run starts afresh. One that is damaged, or of another run, is an InputError unless it may be overwritten.
bool resume(TrainingRun& run, const RunFolder& folder, const RunIdentity& identity, bool overwrite,
            std::vector<std::string>& notices);

}  // namespace plumb::cli
