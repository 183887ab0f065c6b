#pragma once

#include "plumb/layers/module.h"

namespace plumb {

/// Throws InputError for a name with no parameter at or under it, and lists the parts where it went astray.
void freeze_parts(Module& model, const std::vector<std::string>& parts);

}  // namespace plumb
