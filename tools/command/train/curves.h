#pragma once

#include <string>

#include "records.h"

namespace plumb::cli {

/// An SVG picture of the loss, and of the accuracy or error, by epoch.
std::string learning_curves(const TrainingRecord& record);

}  // namespace plumb::cli
