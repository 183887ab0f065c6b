#pragma once

#include <functional>

namespace plumb::cli {

/// Runs a whole program and returns its exit status, having printed what it threw as one message.
int exit_status_of(const char* program, const std::function<void()>& run);

}  // namespace plumb::cli
