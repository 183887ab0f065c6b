#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "plumb/models/workload.h"

namespace plumb {

/// Reads and checks the text of a workload file. Throws one InputError that names `source`, the layer or
/// field, and what would be right. A workload with no name takes the stem of `source`.
Workload parse_workload(std::string_view json, const std::filesystem::path& source);

/// The built-in workload of that name, or else the workload file at that path. Throws InputError for neither.
Workload load_workload(const std::string& name_or_path);

/// The workload file, ending in a newline, with every layer and optimiser option spelled out.
std::string to_json(const Workload& workload);

}  // namespace plumb
