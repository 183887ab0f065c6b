#pragma once

#include "plumb/distributed/team.h"

namespace plumb::cli {

/// From now on, Ctrl-C, SIGTERM, SIGUSR1 and SIGHUP only make was_interrupted() true.
void defer_interruptions();
bool was_interrupted();
/// If any rank was interrupted, it is as if all were. Returns whether one was.
bool spread_interruption(const Team& team);
/// Ends the process by the signal that it got, which tells a shell to stop its script too.
[[noreturn]] void end_as_interrupted();

}  // namespace plumb::cli
