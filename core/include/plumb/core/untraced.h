#pragma once

#include <functional>

namespace plumb {

/// Calls `body` as if no step were being traced: its ops run at once, and no replay repeats them.
void untraced(const std::function<void()>& body);

}  // namespace plumb
