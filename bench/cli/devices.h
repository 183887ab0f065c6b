#pragma once

#include <optional>
#include <string>

#include "plumb/kernels/devices.h"

namespace plumb::cli {

/// Opens what --device names, or without a name a GPU if there is a usable one. Throws InputError for a
/// device that is unknown or cannot be used. Its notices are printed, at the latest, when it is let go.
std::shared_ptr<Device> open_named_device(const std::optional<std::string>& name, const CpuOptions& options,
                                          bool graphs);

/// Prints to standard error those not printed before.
void print_notices(const Device& device);

}  // namespace plumb::cli
